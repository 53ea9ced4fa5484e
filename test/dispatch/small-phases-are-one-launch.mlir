// With stride 2 and 3 taps, one phase lacks a tap. It is zero in both factors there, so infinity stays infinity.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not="call @"
// RUN: rcc-check %s --device=emu://gfx1100
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=1x16x10xf16=inf --input=8x16x3xf16=1 \
// RUN:   --input=1x8x21xf32=0 --expected_output=1x8x21xf32=inf
// CHECK: call @rcc.conv
func.func @transposed(%y: tensor<1x16x10xf16>, %w: tensor<8x16x3xf16>, %init: tensor<1x8x21xf32>) -> tensor<1x8x21xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x16x23xf16>
  %spread = tensor.insert_slice %y into %zeros[0, 0, 2] [1, 16, 10] [1, 1, 2] : tensor<1x16x10xf16> into tensor<1x16x23xf16>
  %x = linalg.conv_1d_ncw_fcw ins(%spread, %w : tensor<1x16x23xf16>, tensor<8x16x3xf16>)
         outs(%init : tensor<1x8x21xf32>) -> tensor<1x8x21xf32>
  return %x : tensor<1x8x21xf32>
}
