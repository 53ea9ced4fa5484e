// The 100 best of 100,000 scores, and their positions. torch-mlir writes a top-k like this: as a sort and a slice.
func.func @main(%scores: tensor<100000xf32>) -> (tensor<100xf32>, tensor<100xi64>) {
  %positions = tensor.generate {
  ^bb0(%i: index):
    %position = arith.index_cast %i : index to i64
    tensor.yield %position : i64
  } : tensor<100000xi64>
  %sorted:2 = tm_tensor.sort dimension(0) outs(%scores, %positions : tensor<100000xf32>, tensor<100000xi64>) {
  ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
    %in_order = arith.cmpf oge, %a, %b : f32
    tm_tensor.yield %in_order : i1
  } -> tensor<100000xf32>, tensor<100000xi64>
  %best = tensor.extract_slice %sorted#0[0] [100] [1] : tensor<100000xf32> to tensor<100xf32>
  %where = tensor.extract_slice %sorted#1[0] [100] [1] : tensor<100000xi64> to tensor<100xi64>
  return %best, %where : tensor<100xf32>, tensor<100xi64>
}
