// The sum is fused into the division, and its assert with it.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: not rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=4x64xf32=0 2>&1 | FileCheck %s
// CHECK: zero row
#row = affine_map<(i) -> (i)>
func.func @main(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %sums = linalg.reduce {arith.addf} ins(%x : tensor<4x64xf32>) outs(%zeros : tensor<4xf32>) dimensions = [1]
  %unread = linalg.generic {indexing_maps = [#row], iterator_types = ["parallel"]} outs(%sums : tensor<4xf32>) {
  ^bb0(%sum: f32):
    %holds = arith.cmpf one, %sum, %zero : f32
    cf.assert %holds, "zero row"
    linalg.yield %sum : f32
  } -> tensor<4xf32>
  %spread = linalg.broadcast ins(%sums : tensor<4xf32>) outs(%x : tensor<4x64xf32>) dimensions = [1]
  %shares = arith.divf %x, %spread : tensor<4x64xf32>
  return %shares : tensor<4x64xf32>
}
