// StableHLO's lowering wraps a reduction's scalars in tensors. The f16 sum is still kept in f32, on both sides.
// RUN: rcc-check %s --data=unit
#scalar = affine_map<() -> ()>
func.func @main(%x: tensor<3x5000xf16>, %scale: tensor<f16>) -> tensor<3xf16> {
  %zeros = arith.constant dense<0.0> : tensor<3xf16>
  %r = linalg.reduce ins(%x : tensor<3x5000xf16>) outs(%zeros : tensor<3xf16>) dimensions = [1]
    (%term: f16, %sum: f16) {
      %half = arith.constant dense<0.5> : tensor<f16>
      %a = tensor.from_elements %term : tensor<f16>
      %b = tensor.from_elements %sum : tensor<f16>
      %factor = arith.mulf %scale, %half : tensor<f16>
      %scaled = arith.mulf %a, %factor : tensor<f16>
      %empty = tensor.empty() : tensor<f16>
      %next = linalg.generic {indexing_maps = [#scalar, #scalar, #scalar], iterator_types = []}
          ins(%b, %scaled : tensor<f16>, tensor<f16>) outs(%empty : tensor<f16>) {
      ^bb0(%p: f16, %q: f16, %unused: f16):
        %s = arith.addf %p, %q : f16
        linalg.yield %s : f16
      } -> tensor<f16>
      %value = tensor.extract %next[] : tensor<f16>
      linalg.yield %value : f16
    }
  return %r : tensor<3xf16>
}
