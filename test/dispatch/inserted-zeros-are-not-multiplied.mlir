// With stride 5 and 7 taps, two phases have two taps and three have one. Five are too many to share a tile, so each
// kind gets a kernel. Nothing tests for a zero.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not=" mod " --implicit-check-not="func.func private"
// RUN: rcc-check %s --device=emu://gfx1100
// CHECK: func.func private
// CHECK: scf.forall {{.*}} in (%s0, 8, 9, 2)
// CHECK: scf.for {{.*}} to %c2 step
// CHECK: func.func private
// CHECK: scf.forall {{.*}} in (%s0, 8, 9, 3)
func.func @transposed(%y: tensor<?x16x10xf32>, %w: tensor<8x16x7xf32>, %init: tensor<?x8x44xf32>) -> tensor<?x8x44xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %y, %c0 : tensor<?x16x10xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%n] : tensor<?x16x50xf32>
  %spread = tensor.insert_slice %y into %zeros[0, 0, 4] [%n, 16, 10] [1, 1, 5] : tensor<?x16x10xf32> into tensor<?x16x50xf32>
  %x = linalg.conv_1d_ncw_fcw ins(%spread, %w : tensor<?x16x50xf32>, tensor<8x16x7xf32>)
         outs(%init : tensor<?x8x44xf32>) -> tensor<?x8x44xf32>
  return %x : tensor<?x8x44xf32>
}
