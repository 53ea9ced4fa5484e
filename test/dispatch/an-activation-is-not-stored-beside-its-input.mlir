// The residual needs `a`, so the second product computes its ReLU again, and only `a` and the result are stored.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not=memref.alloc
// RUN: rcc-check %s --device=emu://gfx1100
// CHECK-COUNT-2: memref.alloc
!m = tensor<40x16xf32>
func.func @residual(%x: !m, %w: tensor<16x16xf32>) -> !m {
  %zeros = arith.constant dense<0.0> : !m
  %a = linalg.matmul ins(%x, %w : !m, tensor<16x16xf32>) outs(%zeros : !m) -> !m
  %relu = arith.maximumf %a, %zeros : !m
  %b = linalg.matmul ins(%relu, %w : !m, tensor<16x16xf32>) outs(%a : !m) -> !m
  return %b : !m
}
