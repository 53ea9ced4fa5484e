// Whether a reduction is split is decided by a product of sizes, which a dump must carry.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc %s --target=gfx1100 --emit=config -o %t.mlir && FileCheck %s < %t.mlir
// RUN: rcc %t.mlir -o - | cmp - %t.vmfb
// CHECK: if_not_negative = affine_map<{{.*}}-s0 * s1 + {{[0-9]+}}
func.func @sum(%x: tensor<?x?xf32>, %init: tensor<f32>) -> tensor<f32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32>) outs(%init : tensor<f32>) dimensions = [0, 1]
  return %y : tensor<f32>
}
