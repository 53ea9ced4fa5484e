// Up to the fall-back for huge sizes, no access has a 64-bit address, and nothing is divided by a register.
// RUN: rcc %s --target=gfx1100 --use-direct-convolution=false --emit=asm | sed '/^; Kernel .*_wide/,$d' > %t.igemm
// RUN: rcc %s --target=gfx1100 --use-igemm=false --emit=asm | sed '/^; Kernel .*_wide/,$d' > %t.direct
// DEFINE: %{check} = FileCheck %s --implicit-check-not=global_load --implicit-check-not=global_store --implicit-check-not=v_rcp
// RUN: %{check} < %t.igemm
// RUN: %{check} < %t.direct
// CHECK: buffer_load_b128
// CHECK: v_wmma
// CHECK: buffer_store
func.func @conv(%x: tensor<1x?x?x32xf16>, %w: tensor<3x3x32x32xf16>, %init: tensor<1x?x?x32xf32>)
    -> tensor<1x?x?x32xf32> {
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x?x?x32xf16>, tensor<3x3x32x32xf16>)
         outs(%init : tensor<1x?x?x32xf32>) -> tensor<1x?x?x32xf32>
  return %y : tensor<1x?x?x32xf32>
}
