// A padded 3x3 convolution of 8-bit floats, summed in f32.
!element = f8E4M3FN
func.func @main(%x: tensor<32x56x56x256x!element>, %w: tensor<256x3x3x256x!element>) -> tensor<32x56x56x256xf32> {
  %zero = arith.constant 0.0 : !element
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %row: index, %column: index, %channel: index):
    tensor.yield %zero : !element
  } : tensor<32x56x56x256x!element> to tensor<32x58x58x256x!element>
  %zeros = arith.constant dense<0.0> : tensor<32x56x56x256xf32>
  %y = linalg.conv_2d_nhwc_fhwc ins(%padded, %w : tensor<32x58x58x256x!element>, tensor<256x3x3x256x!element>)
      outs(%zeros : tensor<32x56x56x256xf32>) -> tensor<32x56x56x256xf32>
  return %y : tensor<32x56x56x256xf32>
}
