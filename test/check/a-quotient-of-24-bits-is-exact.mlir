// LLVM would divide these in f32, and take 16777214 / 3 for one more than it is.
// RUN: rcc %s --target=gfx1100 -o %t
// RUN: rcc-run --module=%t --device=emu --input="2xi32=16777214 16777211" --input=2xi8=3 --expected_output=2xi32=2
func.func @main(%x: tensor<2xi32>, %y: tensor<2xi8>) -> tensor<2xi32> {
  %mask = arith.constant dense<0xffffff> : tensor<2xi32>
  %dividend = arith.andi %x, %mask : tensor<2xi32>
  %divisor = arith.extui %y : tensor<2xi8> to tensor<2xi32>
  %rest = arith.remui %dividend, %divisor : tensor<2xi32>
  return %rest : tensor<2xi32>
}
