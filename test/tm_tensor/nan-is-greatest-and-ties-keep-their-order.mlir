// These are the results of PyTorch's stable sort.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input='7xf32=1 nan 0 inf -0 1 -inf' \
// RUN:   --input='7xi64=0 1 2 3 4 5 6' --expected_output='7xi64=1 3 0 5 2 4 6'
func.func @main(%x: tensor<7xf32>, %places: tensor<7xi64>) -> tensor<7xi64> {
  %sorted:2 = tm_tensor.sort dimension(0) outs(%x, %places : tensor<7xf32>, tensor<7xi64>) {
  ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
    %in_order = arith.cmpf oge, %a, %b : f32
    tm_tensor.yield %in_order : i1
  } -> tensor<7xf32>, tensor<7xi64>
  return %sorted#1 : tensor<7xi64>
}
