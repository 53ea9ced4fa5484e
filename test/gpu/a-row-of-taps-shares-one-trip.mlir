// RUN: rcc %s --target=gfx1100 --emit=config -o %t.mlir
// RUN: sed 's/rcc.config = {[^}]*}/rcc.config = {strategy = "direct", tile_sizes = [24, 1, 16, 16, 7, 7, 1], workers = [1, 2, 32]}/' %t.mlir > %t.edited.mlir
// RUN: rcc-check %t.edited.mlir --target=gfx1100 --reference=%s
// RUN: rcc %t.edited.mlir --emit=llvm | grep -c 'call .*llvm.fma.f32' | FileCheck %s

// Seven taps of 96 sums are more FMAs than a trip usually has, but only within a trip can they share their reads.
// CHECK: {{^}}672{{$}}
func.func @conv(%x: tensor<2x22x22x8xf32>, %w: tensor<7x7x8x48xf32>, %init: tensor<2x16x16x48xf32>) -> tensor<2x16x16x48xf32> {
  %y = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<2x22x22x8xf32>, tensor<7x7x8x48xf32>)
         outs(%init : tensor<2x16x16x48xf32>) -> tensor<2x16x16x48xf32>
  return %y : tensor<2x16x16x48xf32>
}
