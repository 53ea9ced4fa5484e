// No kernel inside a loop runs over the whole of a tensor that the loop fills, through inner loops and branches too.
// RUN: rcc %s --emit=dispatch -o %t.mlir
// RUN: rcc-check %s
// RUN: rcc %s --target=gfx1100 -o %t.vmfb && rcc %t.mlir --target=gfx1100 -o %t.again.vmfb && cmp %t.vmfb %t.again.vmfb
// RUN: FileCheck %s < %t.mlir
// The one kernel over all 7x6 elements is the copy of the argument, which comes before the loops.
// CHECK:     func.func private @[[WHOLE:rcc.elementwise_0]]
// CHECK-NEXT: scf.forall (%d0, %d1) in (7, 6)
// CHECK-NOT: in (7, 6)
// CHECK:     func.func @"tiles"
// CHECK:     call @[[WHOLE]]
// CHECK:     scf.for
// CHECK-NOT: call @[[WHOLE]]
// CHECK:     func.func @"running_sum"
// CHECK:     scf.for
// CHECK-NOT: call @[[WHOLE]]
// CHECK:     func.func @"some_rows"
// CHECK:     scf.for
// CHECK-NOT: call @[[WHOLE]]

// The last tile of each axis is smaller.
func.func @tiles(%x: tensor<7x6xf32>) -> tensor<7x6xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  %c7 = arith.constant 7 : index
  %r = scf.for %i = %c0 to %c7 step %c4 iter_args(%a = %x) -> tensor<7x6xf32> {
    %inner = scf.for %j = %c0 to %c6 step %c4 iter_args(%b = %a) -> tensor<7x6xf32> {
      %h = affine.min affine_map<(i) -> (4, 7 - i)>(%i)
      %w = affine.min affine_map<(j) -> (4, 6 - j)>(%j)
      %tile = tensor.extract_slice %b[%i, %j] [%h, %w] [1, 1] : tensor<7x6xf32> to tensor<?x?xf32>
      %square = arith.mulf %tile, %tile : tensor<?x?xf32>
      %next = tensor.insert_slice %square into %b[%i, %j] [%h, %w] [1, 1] : tensor<?x?xf32> into tensor<7x6xf32>
      scf.yield %next : tensor<7x6xf32>
    }
    scf.yield %inner : tensor<7x6xf32>
  }
  return %r : tensor<7x6xf32>
}

// The position is carried, and the second insert overwrites a part of the first.
func.func @running_sum(%x: tensor<7x6xf32>) -> (tensor<7x6xf32>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %half = arith.constant 0.5 : f32
  %r:2 = scf.for %i = %c0 to %c6 step %c1 iter_args(%a = %x, %at = %c1) -> (tensor<7x6xf32>, index) {
    %rows = tensor.extract_slice %a[%i, 0] [1, 6] [1, 1] : tensor<7x6xf32> to tensor<6xf32>
    %own = tensor.extract_slice %x[%at, 0] [1, 6] [1, 1] : tensor<7x6xf32> to tensor<6xf32>
    %sum = arith.addf %rows, %own : tensor<6xf32>
    %b = tensor.insert_slice %sum into %a[%at, 0] [1, 6] [1, 1] : tensor<6xf32> into tensor<7x6xf32>
    %c = tensor.insert %half into %b[%at, %i] : tensor<7x6xf32>
    %after = arith.addi %at, %c1 : index
    scf.yield %c, %after : tensor<7x6xf32>, index
  }
  return %r#0, %r#1 : tensor<7x6xf32>, index
}

func.func @some_rows(%x: tensor<7x6xf32>, %row: tensor<3xf32>) -> tensor<7x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %r = scf.for %i = %c0 to %c7 step %c1 iter_args(%a = %x) -> tensor<7x6xf32> {
    %rest = arith.remui %i, %c3 : index
    %is_third = arith.cmpi eq, %rest, %c0 : index
    %next = scf.if %is_third -> tensor<7x6xf32> {
      %b = tensor.insert_slice %row into %a[%i, 1] [1, 3] [1, 2] : tensor<3xf32> into tensor<7x6xf32>
      scf.yield %b : tensor<7x6xf32>
    } else {
      scf.yield %a : tensor<7x6xf32>
    }
    scf.yield %next : tensor<7x6xf32>
  }
  return %r : tensor<7x6xf32>
}
