// Each transform of each variant agrees with MLIR's own decomposition of it, and with the reference.
// RUN: mlir-opt %s --transform-preload-library=transform-library-paths=%inputs/decompose-winograd.mlir \
// RUN:   --transform-interpreter -o %t.mlir
// RUN: rcc-check %s --reference=%t.mlir
// RUN: rcc-check %s

func.func @f_2_3(%filter: tensor<2x3x3x3xf32>, %input: tensor<1x6x4x2xf32>,
    %output: tensor<4x4x2x1x1x2xf32>, %start: tensor<1x4x2x2xf32>)
    -> (tensor<4x4x3x2xf32>, tensor<4x4x2x1x1x2xf32>, tensor<1x4x2x2xf32>) {
  %empty0 = tensor.empty() : tensor<4x4x3x2xf32>
  %0 = linalg.winograd_filter_transform fmr(F_2_3) ins(%filter : tensor<2x3x3x3xf32>)
      outs(%empty0 : tensor<4x4x3x2xf32>) -> tensor<4x4x3x2xf32>
  %empty1 = tensor.empty() : tensor<4x4x2x1x1x2xf32>
  %1 = linalg.winograd_input_transform fmr(F_2_3) ins(%input : tensor<1x6x4x2xf32>)
      outs(%empty1 : tensor<4x4x2x1x1x2xf32>) -> tensor<4x4x2x1x1x2xf32>
  %2 = linalg.winograd_output_transform fmr(F_2_3) ins(%output : tensor<4x4x2x1x1x2xf32>)
      outs(%start : tensor<1x4x2x2xf32>) -> tensor<1x4x2x2xf32>
  return %0, %1, %2 : tensor<4x4x3x2xf32>, tensor<4x4x2x1x1x2xf32>, tensor<1x4x2x2xf32>
}

func.func @f_4_3(%filter: tensor<2x3x3x3xf32>, %input: tensor<1x10x6x2xf32>,
    %output: tensor<6x6x2x1x1x2xf32>, %start: tensor<1x8x4x2xf32>)
    -> (tensor<6x6x3x2xf32>, tensor<6x6x2x1x1x2xf32>, tensor<1x8x4x2xf32>) {
  %empty0 = tensor.empty() : tensor<6x6x3x2xf32>
  %0 = linalg.winograd_filter_transform fmr(F_4_3) ins(%filter : tensor<2x3x3x3xf32>)
      outs(%empty0 : tensor<6x6x3x2xf32>) -> tensor<6x6x3x2xf32>
  %empty1 = tensor.empty() : tensor<6x6x2x1x1x2xf32>
  %1 = linalg.winograd_input_transform fmr(F_4_3) ins(%input : tensor<1x10x6x2xf32>)
      outs(%empty1 : tensor<6x6x2x1x1x2xf32>) -> tensor<6x6x2x1x1x2xf32>
  %2 = linalg.winograd_output_transform fmr(F_4_3) ins(%output : tensor<6x6x2x1x1x2xf32>)
      outs(%start : tensor<1x8x4x2xf32>) -> tensor<1x8x4x2xf32>
  return %0, %1, %2 : tensor<6x6x3x2xf32>, tensor<6x6x2x1x1x2xf32>, tensor<1x8x4x2xf32>
}

func.func @f_2_5(%filter: tensor<2x5x5x3xf32>, %input: tensor<1x8x6x2xf32>,
    %output: tensor<6x6x2x1x1x2xf32>, %start: tensor<1x4x2x2xf32>)
    -> (tensor<6x6x3x2xf32>, tensor<6x6x2x1x1x2xf32>, tensor<1x4x2x2xf32>) {
  %empty0 = tensor.empty() : tensor<6x6x3x2xf32>
  %0 = linalg.winograd_filter_transform fmr(F_2_5) ins(%filter : tensor<2x5x5x3xf32>)
      outs(%empty0 : tensor<6x6x3x2xf32>) -> tensor<6x6x3x2xf32>
  %empty1 = tensor.empty() : tensor<6x6x2x1x1x2xf32>
  %1 = linalg.winograd_input_transform fmr(F_2_5) ins(%input : tensor<1x8x6x2xf32>)
      outs(%empty1 : tensor<6x6x2x1x1x2xf32>) -> tensor<6x6x2x1x1x2xf32>
  %2 = linalg.winograd_output_transform fmr(F_2_5) ins(%output : tensor<6x6x2x1x1x2xf32>)
      outs(%start : tensor<1x4x2x2xf32>) -> tensor<1x4x2x2xf32>
  return %0, %1, %2 : tensor<6x6x3x2xf32>, tensor<6x6x2x1x1x2xf32>, tensor<1x4x2x2xf32>
}

func.func @f_4_3_along_the_height(%filter: tensor<2x3x1x3xf32>, %input: tensor<1x10x1x2xf32>,
    %output: tensor<6x1x2x1x1x2xf32>, %start: tensor<1x8x1x2xf32>)
    -> (tensor<6x1x3x2xf32>, tensor<6x1x2x1x1x2xf32>, tensor<1x8x1x2xf32>) {
  %empty0 = tensor.empty() : tensor<6x1x3x2xf32>
  %0 = linalg.winograd_filter_transform fmr(F_4_3) ins(%filter : tensor<2x3x1x3xf32>)
      outs(%empty0 : tensor<6x1x3x2xf32>) -> tensor<6x1x3x2xf32>
  %empty1 = tensor.empty() : tensor<6x1x2x1x1x2xf32>
  %1 = linalg.winograd_input_transform fmr(F_4_3) ins(%input : tensor<1x10x1x2xf32>)
      outs(%empty1 : tensor<6x1x2x1x1x2xf32>) -> tensor<6x1x2x1x1x2xf32>
  %2 = linalg.winograd_output_transform fmr(F_4_3) ins(%output : tensor<6x1x2x1x1x2xf32>)
      outs(%start : tensor<1x8x1x2xf32>) -> tensor<1x8x1x2xf32>
  return %0, %1, %2 : tensor<6x1x3x2xf32>, tensor<6x1x2x1x1x2xf32>, tensor<1x8x1x2xf32>
}
