// RUN: rcc %s --target=gfx1100 --emit=config -o %t.mlir
// RUN: sed 's/rcc.config = {[^}]*}/rcc.config = {strategy = "contraction", mma_kind = "wmma_f32_16x16x16_f16", tile_sizes = [112, 64, 16], workers = [1, 1, 2]}/' %t.mlir > %t.edited.mlir
// RUN: rcc-check %t.edited.mlir --target=gfx1100 --reference=%s
// RUN: rcc %t.edited.mlir --emit=asm | FileCheck %s --implicit-check-not=buffer_store_b32 --implicit-check-not=buffer_store_b64

// The tile's 112 pixels share a factor with the image's width. A lane's pixels are still seen to be neighbours.
// CHECK: buffer_store_b128
func.func @conv(%x: tensor<2x32x12x42xf16>, %w: tensor<64x32x1x1xf16>, %init: tensor<2x64x12x42xf32>) -> tensor<2x64x12x42xf32> {
  %y = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<2x32x12x42xf16>, tensor<64x32x1x1xf16>)
         outs(%init : tensor<2x64x12x42xf32>) -> tensor<2x64x12x42xf32>
  return %y : tensor<2x64x12x42xf32>
}
