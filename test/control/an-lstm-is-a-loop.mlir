// An LSTM's steps are one loop. The kernel that computes a step's output stores it in its place, and nothing is copied.
// RUN: rcc %s --emit=dispatch -o %t.mlir && FileCheck %s < %t.mlir
// RUN: rcc-check %s --input=5x2x8xf32 --sample=1 | FileCheck %s --check-prefix=RAN
// RUN: rcc-check %s --input=0x2x8xf32
// RUN: rcc %s --target=gfx1100 -o %t.vmfb && rcc %t.mlir --target=gfx1100 -o %t.again.vmfb && cmp %t.vmfb %t.again.vmfb
// CHECK-LABEL: func.func @"main"
// CHECK:       scf.for
// CHECK-COUNT-3: func.call
// CHECK-NOT:   func.call
// CHECK:       return
// RAN: launches 18
// RAN: PASSED
func.func @main(%xs: tensor<?x2x8xf32>, %w: tensor<8x32xf32>, %u: tensor<8x32xf32>) -> (tensor<?x2x8xf32>, tensor<2x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : tensor<2x8xf32>
  %bias = arith.constant dense<0.125> : tensor<2x32xf32>
  %n = tensor.dim %xs, %c0 : tensor<?x2x8xf32>
  %empty = tensor.empty(%n) : tensor<?x2x8xf32>
  %r:3 = scf.for %t = %c0 to %n step %c1 iter_args(%h = %zeros, %c = %zeros, %ys = %empty)
      -> (tensor<2x8xf32>, tensor<2x8xf32>, tensor<?x2x8xf32>) {
    %x = tensor.extract_slice %xs[%t, 0, 0] [1, 2, 8] [1, 1, 1] : tensor<?x2x8xf32> to tensor<2x8xf32>
    %a = linalg.matmul ins(%x, %w : tensor<2x8xf32>, tensor<8x32xf32>) outs(%bias : tensor<2x32xf32>) -> tensor<2x32xf32>
    %b = linalg.matmul ins(%h, %u : tensor<2x8xf32>, tensor<8x32xf32>) outs(%a : tensor<2x32xf32>) -> tensor<2x32xf32>
    %gates = math.tanh %b : tensor<2x32xf32>
    %i = tensor.extract_slice %gates[0, 0] [2, 8] [1, 1] : tensor<2x32xf32> to tensor<2x8xf32>
    %f = tensor.extract_slice %gates[0, 8] [2, 8] [1, 1] : tensor<2x32xf32> to tensor<2x8xf32>
    %g = tensor.extract_slice %gates[0, 16] [2, 8] [1, 1] : tensor<2x32xf32> to tensor<2x8xf32>
    %o = tensor.extract_slice %gates[0, 24] [2, 8] [1, 1] : tensor<2x32xf32> to tensor<2x8xf32>
    %kept = arith.mulf %f, %c : tensor<2x8xf32>
    %added = arith.mulf %i, %g : tensor<2x8xf32>
    %next_c = arith.addf %kept, %added : tensor<2x8xf32>
    %next_h = arith.mulf %o, %next_c : tensor<2x8xf32>
    %next_ys = tensor.insert_slice %next_h into %ys[%t, 0, 0] [1, 2, 8] [1, 1, 1] : tensor<2x8xf32> into tensor<?x2x8xf32>
    scf.yield %next_h, %next_c, %next_ys : tensor<2x8xf32>, tensor<2x8xf32>, tensor<?x2x8xf32>
  }
  return %r#2, %r#1 : tensor<?x2x8xf32>, tensor<2x8xf32>
}
