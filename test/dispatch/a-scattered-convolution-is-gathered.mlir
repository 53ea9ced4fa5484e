// A transposed convolution that is written as a scatter is a product like any other, whatever its stride and dilation.
// RUN: rcc %s --target=gfx1100 --emit=config 2>&1 | FileCheck %s --implicit-check-not=remark
// RUN: rcc-check %s --device=emu://gfx1100 --function=strided
// RUN: rcc-check %s --device=emu://gfx942 --function=dilated
// CHECK-COUNT-2: mma_kind
#image = affine_map<(i, k, c, f) -> (i, c)>
#filter = affine_map<(i, k, c, f) -> (k, c, f)>
func.func @strided(%x: tensor<20x16xf16>, %w: tensor<3x16x16xf16>, %init: tensor<41x16xf32>) -> tensor<41x16xf32> {
  %y = linalg.generic {indexing_maps = [#image, #filter, affine_map<(i, k, c, f) -> (2 * i + k, f)>],
                       iterator_types = ["parallel", "reduction", "reduction", "parallel"]}
       ins(%x, %w : tensor<20x16xf16>, tensor<3x16x16xf16>) outs(%init : tensor<41x16xf32>) {
  ^bb0(%a: f16, %b: f16, %sum: f32):
    %wide_a = arith.extf %a : f16 to f32
    %wide_b = arith.extf %b : f16 to f32
    %product = arith.mulf %wide_b, %wide_a : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<41x16xf32>
  return %y : tensor<41x16xf32>
}

func.func @dilated(%x: tensor<20x16xf16>, %w: tensor<3x16x16xf16>, %init: tensor<26x16xf16>) -> tensor<26x16xf16> {
  %y = linalg.generic {indexing_maps = [#image, #filter, affine_map<(i, k, c, f) -> (i + 3 * k, f)>],
                       iterator_types = ["parallel", "reduction", "reduction", "parallel"]}
       ins(%x, %w : tensor<20x16xf16>, tensor<3x16x16xf16>) outs(%init : tensor<26x16xf16>) {
  ^bb0(%a: f16, %b: f16, %sum: f16):
    %product = arith.mulf %a, %b : f16
    %next = arith.addf %sum, %product : f16
    linalg.yield %next : f16
  } -> tensor<26x16xf16>
  return %y : tensor<26x16xf16>
}
