"""Compiles a piece's function, and calls it on PyTorch's tensors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ..compiler import Generated, compile
from ..errors import RunError
from ..runtime import Context, Executable, Program, default_device
from .builder import expression
from .function import Function, memory_order, type_of_number
from .lowering import value_of
from .partition import Piece
from .scalars import ELEMENTS

# What a call on the device requires of an address.
_ALIGNMENT_BYTES = 16


def device_for(piece: Piece, options: Mapping[str, Any]) -> str:
    return options.get("device") or _own_gpu(piece) or default_device()


def _own_gpu(piece: Piece) -> str | None:
    """ROCm's PyTorch calls its devices "cuda"."""
    return f"hip://{piece.device.index}" if piece.device.type == "cuda" and torch.version.hip else None


class Call:
    """A compiled piece. It runs on the piece's inputs and the values of `symbols`."""

    def __init__(self, piece: Piece, function: Function, options: Mapping[str, Any]) -> None:
        self._home = piece.device
        self._device = device_for(piece, options)
        self._input_orders = [memory_order(value_of(node)) for node in piece.inputs]
        self._outputs = [(value_of(node).dtype, memory_order(value_of(node))) for node in piece.outputs]
        self._number_types = [type_of_number(number) for number in function.numbers]
        shapes = [[expression(size) for size in value_of(node).shape] for node in piece.outputs]
        formulas = [function.sizes, function.numbers, *shapes]
        self.symbols = sorted({it for row in formulas for item in row for it in item.free_symbols}, key=str)
        self._evaluate = functools.lru_cache(typed=True)(functools.partial(_evaluate, formulas, self.symbols))
        self._module = compile(Generated(function.text), **{**options, "device": self._device})
        self._executable: Executable | None = None
        is_in_place = self._device == _own_gpu(piece)
        self._in_place = _InPlace(self._module.load_program(self._device)) if is_in_place else None

    def unload(self) -> None:
        """Frees the copies of CPU tensors that it holds on the device, until the next call."""
        self._executable = None

    def run(self, inputs: Sequence[torch.Tensor], symbols: Sequence[float]) -> list[torch.Tensor]:
        # The cache would take -0.0 for 0.0.
        evaluate = self._evaluate.__wrapped__ if 0 in symbols else self._evaluate
        sizes, numbers, *shapes = evaluate(*symbols)
        if any(size < 0 for size in sizes):
            raise RunError("a number that shapes a tensor is negative", "Arguments")
        place = self._home if self._in_place else torch.device("cpu")
        arguments = [_dense(it, order, place) for it, order in zip(inputs, self._input_orders, strict=True)]
        arguments += [torch.empty((0, size), dtype=torch.int8, device=place) for size in sizes]
        for number, dtype in zip(numbers, self._number_types, strict=True):
            arguments.append(torch.full((), number, dtype=dtype, device=place))
        outputs, results = [], []
        for shape, (dtype, order) in zip(shapes, self._outputs, strict=True):
            outputs.append(torch.empty_permuted(shape, order, dtype=dtype, device=self._home))
            results.append(outputs[-1].permute(order))
        self._launch(arguments, results)
        return outputs

    def _launch(self, arguments: Sequence[torch.Tensor], results: Sequence[torch.Tensor]) -> None:
        if self._in_place:
            # DLPack exports only tensors of the current GPU.
            with torch.cuda.device(self._home):
                self._in_place.queue(arguments, results, self._home)
        else:
            executable = self._executable = self._executable or self._module.load(self._device)
            for result, array in zip(results, executable.call(*arguments), strict=True):
                result.copy_(torch.from_numpy(array))


class _InPlace:
    """A module on the GPU that has its tensors. Its arenas come from PyTorch's allocator.

    So it holds little there but code, which it never unloads: a captured graph may still need that.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._has_asserts = program._native.has_asserts(None)
        self._arena_bytes = functools.lru_cache(program.arena_bytes)
        self._idle: list[Context] = []

    def queue(
        self, arguments: Sequence[torch.Tensor], results: Sequence[torch.Tensor], gpu: torch.device
    ) -> None:
        if self._has_asserts and torch.cuda.is_current_stream_capturing():
            raise RunError(
                "no one would read its checks of indices and divisors in a captured graph", "Arguments"
            )
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._program.context()
        stream = torch.cuda.current_stream().cuda_stream
        size = self._arena_bytes(*((ELEMENTS[it.dtype], tuple(it.shape)) for it in arguments))
        # The allocator reuses a freed block only for later work on the same stream.
        context.set_arena(torch.empty(size, dtype=torch.uint8, device=gpu), stream=stream)
        try:
            context.call(arguments, results, stream=stream)
        finally:
            context.set_arena(None)
        if self._has_asserts:
            context.wait(stream)
        # After an error it is dropped, with any assert that it has not reported.
        self._idle.append(context)


class _Python(PythonReferenceAnalysis):
    """PyTorch's class leaves this one to sympy, which gives no plain float."""

    int_truediv = staticmethod(operator.truediv)


def _evaluate(formulas: Sequence[Sequence[Any]], symbols: Sequence[Any], *values: float) -> list[list[Any]]:
    known = dict(zip(symbols, values, strict=True))
    return [[sympy_interp(_Python, known, it) for it in row] for row in formulas]


def _dense(tensor: torch.Tensor, order: Sequence[int], place: torch.device) -> torch.Tensor:
    dense = tensor.detach().resolve_neg().permute(order).to(place).contiguous()
    return dense.clone() if not dense.is_cpu and dense.data_ptr() % _ALIGNMENT_BYTES else dense
