"""Prints seeded random functions of nested loops, branches, inserts and views on small integer tensors."""

import itertools
import random
import sys

TENSOR, ROW = "tensor<4x3xi32>", "tensor<3xi32>"
MAX_DEPTH = 2


class Function:
    """Writes one function. Every index that is in scope is below 4."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.names = (f"%v{number}" for number in itertools.count())
        self.lines = [
            f"func.func @seed_{seed}(%sized: tensor<?xi32>, %x: {TENSOR}, %y: {TENSOR}, %w: tensor<3x3xi32>)",
            f"    -> ({TENSOR}, {TENSOR}, {TENSOR}) {{",
            *(f"%c{number} = arith.constant {number} : index" for number in range(4)),
            "%n = tensor.dim %sized, %c0 : tensor<?xi32>",
            f"%fill = arith.constant dense<7> : {TENSOR}",
            f"%ramp = arith.constant dense<[[1, 2, 3], [4, 5, 6], [7, 8, 9], [10, 11, 12]]> : {TENSOR}",
        ]
        tensors = self.block(["%ramp", "%fill", "%x", "%y"], ["%c1", "%c2"], 0, self.rng.randint(3, 6))
        results = ", ".join([tensors[-1], self.pick(tensors), self.rng.choice(tensors)])
        self.lines += [f"return {results} : {TENSOR}, {TENSOR}, {TENSOR}", "}"]

    def pick(self, tensors: list[str]) -> str:
        """Mostly a recent one, so that ops form chains."""
        return self.rng.choice(tensors[-3:] if self.rng.random() < 0.6 else tensors)

    def define(self, op: str) -> str:
        name = next(self.names)
        self.lines.append(f"{name} = {op}")
        return name

    def block(self, tensors: list[str], indices: list[str], depth: int, count: int) -> list[str]:
        for _ in range(count):
            nests = depth < MAX_DEPTH and self.rng.random() < 0.4
            tensors = tensors + (
                self.control(tensors, indices, depth) if nests else [self.op(tensors, indices)]
            )
        return tensors

    def op(self, tensors: list[str], indices: list[str]) -> str:
        (a, b), (i, j) = (self.pick(tensors) for _ in range(2)), self.rng.choices(indices, k=2)
        kind = self.rng.choice(["addi", "xori", "row", "row", "element", "view", "matmul"])
        if kind == "row":
            row = self.define(f"tensor.extract_slice {a}[{i}, 0] [1, 3] [1, 1] : {TENSOR} to {ROW}")
            row = self.rng.choice([row, self.define(f"arith.muli {row}, {row} : {ROW}")])
            return self.define(
                f"tensor.insert_slice {row} into {b}[{j}, 0] [1, 3] [1, 1] : {ROW} into {TENSOR}"
            )
        if kind == "element":
            element = self.define(f"tensor.extract {a}[{i}, %c1] : {TENSOR}")
            return self.define(f"tensor.insert {element} into {b}[{j}, %c2] : {TENSOR}")
        if kind == "view":
            flat = self.define(f"tensor.collapse_shape {a} [[0, 1]] : {TENSOR} into tensor<12xi32>")
            types = f"tensor<12xi32> into {TENSOR}"
            return self.define(f"tensor.expand_shape {flat} [[0, 1]] output_shape [4, 3] : {types}")
        if kind == "matmul":
            operands = f"ins({a}, %w : {TENSOR}, tensor<3x3xi32>) outs({b} : {TENSOR})"
            return self.define(f"linalg.matmul {operands} -> {TENSOR}")
        return self.define(f"arith.{kind} {a}, {b} : {TENSOR}")

    def control(self, tensors: list[str], indices: list[str], depth: int) -> list[str]:
        name, count = next(self.names), self.rng.randint(1, 3)
        types, index = ", ".join([TENSOR] * count), self.rng.choice([*indices, "%n", "%c3"])

        def region(tensors: list[str], indices: list[str], end: str) -> None:
            tensors = self.block(tensors, indices, depth + 1, self.rng.randint(0, 3))
            self.lines += [f"scf.yield {', '.join(self.rng.choices(tensors[-4:], k=count))} : {types}", end]

        if self.rng.random() < 0.65:
            counter, *carried = itertools.islice(self.names, 1 + count)
            inits = ", ".join(f"{it} = {self.pick(tensors)}" for it in carried)
            bounds = f"{counter} = %c0 to {index} step %c1"
            self.lines.append(f"{name}:{count} = scf.for {bounds} iter_args({inits}) -> ({types}) {{")
            region(tensors + carried, [*indices, counter, counter], "}")
        else:
            test = self.define(f"arith.cmpi {self.rng.choice(['eq', 'ne', 'slt'])}, {index}, %c2 : index")
            self.lines.append(f"{name}:{count} = scf.if {test} -> ({types}) {{")
            region(tensors, indices, "} else {")
            region(tensors, indices, "}")
        return [f"{name}#{number}" for number in range(count)]


for seed in range(int(sys.argv[1])):
    print("\n".join(Function(seed).lines))
