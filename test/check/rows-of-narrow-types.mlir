// Long rows are shared among threads. A softmax still rounds each exponential, and a maximum needs no infinity.
// RUN: rcc-check %s --device=emu://gfx1201
func.func @softmax(%x: tensor<2x20000xf8E5M2>) -> tensor<2x20000xf8E5M2> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x20000xf8E5M2>) outs(%x : tensor<2x20000xf8E5M2>) -> tensor<2x20000xf8E5M2>
  return %y : tensor<2x20000xf8E5M2>
}

func.func @extremes(%x: tensor<3x333xf8E4M3FN>, %n: tensor<3x333xi48>, %a: tensor<3xf8E4M3FN>, %b: tensor<3xi48>)
    -> (tensor<3xf8E4M3FN>, tensor<3xi48>) {
  %max = linalg.reduce { arith.maximumf } ins(%x : tensor<3x333xf8E4M3FN>) outs(%a : tensor<3xf8E4M3FN>) dimensions = [1]
  %min = linalg.reduce { arith.minsi } ins(%n : tensor<3x333xi48>) outs(%b : tensor<3xi48>) dimensions = [1]
  return %max, %min : tensor<3xf8E4M3FN>, tensor<3xi48>
}
