// Weights may be rounded to bf16 only if the result is. An f16 result has more digits, so they stay in f32.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not="to bf16"
// RUN: rcc-check %s --device=emu://gfx1100
// CHECK: call @rcc.attention_0
func.func @main(%q: tensor<32x32xbf16>, %k: tensor<32x32xbf16>, %v: tensor<32x32xbf16>) -> tensor<32x32xf16> {
  %zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %scores = linalg.matmul ins(%q, %k : tensor<32x32xbf16>, tensor<32x32xbf16>)
              outs(%zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
  %weights = linalg.softmax dimension(1) ins(%scores : tensor<32x32xf32>)
               outs(%zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
  %sums = linalg.matmul ins(%weights, %v : tensor<32x32xf32>, tensor<32x32xbf16>)
            outs(%zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
  %result = arith.truncf %sums : tensor<32x32xf32> to tensor<32x32xf16>
  return %result : tensor<32x32xf16>
}
