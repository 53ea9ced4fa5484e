// RUN: rcc %s --target=gfx1100 -o %t
// RUN: rcc-run --module=%t --device=emu --input=19xf32=0 | FileCheck %s
// CHECK: 3xi4=5 5 5
func.func @main(%x: tensor<?xf32>) -> tensor<?xi4> {
  %c0 = arith.constant 0 : index
  %five = arith.constant 5 : i4
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %wide = arith.index_cast %n : index to i63
  %low = arith.trunci %wide : i63 to i4
  %size = arith.index_castui %low : i4 to index
  %y = tensor.splat %five[%size] : tensor<?xi4>
  return %y : tensor<?xi4>
}
