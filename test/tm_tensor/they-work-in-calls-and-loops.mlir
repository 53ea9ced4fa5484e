// A sort is inlined with its function, and a scatter's table is filled again on each trip.
// RUN: rcc-check %s --data=unit
// RUN: rcc %s --emit=input -o %t.input.mlir && rcc-check %t.input.mlir --data=unit
// RUN: rcc %s --target=gfx1100 --emit=config -o %t.mlir && rcc-check %t.mlir --reference=%s --data=unit
func.func private @sorted(%x: tensor<40xi32>) -> tensor<40xi32> {
  %sorted = tm_tensor.sort dimension(0) outs(%x : tensor<40xi32>) {
  ^bb0(%a: i32, %b: i32):
    %in_order = arith.cmpi sle, %a, %b : i32
    tm_tensor.yield %in_order : i1
  } -> tensor<40xi32>
  return %sorted : tensor<40xi32>
}

func.func @main(%x: tensor<40xi32>, %places: tensor<40x1xi32>) -> (tensor<128xi32>, tensor<3xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %zeros = arith.constant dense<0> : tensor<128xi32>
  %first = call @sorted(%x) : (tensor<40xi32>) -> tensor<40xi32>
  %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%sums = %zeros, %terms = %first)
      -> (tensor<128xi32>, tensor<40xi32>) {
    %more = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false)
        ins(%terms, %places : tensor<40xi32>, tensor<40x1xi32>) outs(%sums : tensor<128xi32>) {
    ^bb0(%term: i32, %sum: i32):
      %next = arith.addi %sum, %term : i32
      tm_tensor.yield %next : i32
    } -> tensor<128xi32>
    %mixed = arith.xori %terms, %x : tensor<40xi32>
    %next = func.call @sorted(%mixed) : (tensor<40xi32>) -> tensor<40xi32>
    scf.yield %more, %next : tensor<128xi32>, tensor<40xi32>
  }
  %least = tensor.extract_slice %first[0] [3] [1] : tensor<40xi32> to tensor<3xi32>
  return %r#0, %least : tensor<128xi32>, tensor<3xi32>
}
