// Three constant filters and biases lie side by side. A product that adds a tensor of its own stays apart.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=5x2xf32=1 --input=5x8xf32=1 --output= --output= --output= --output= \
// RUN:   --profile 2>&1 | FileCheck %s --implicit-check-not=elementwise --implicit-check-not=matmul_2
// RUN: rcc-check %s --device=emu://gfx1100
// CHECK: matmul_0
// CHECK: matmul_1
!x = tensor<?x2xf32>
!y = tensor<?x8xf32>
!w = tensor<2x8xf32>
func.func @heads(%x: !x, %other: !y) -> (!y, !y, !y, !y) {
  %u = arith.constant dense<[[1., 2., 3., 4., 5., 6., 7., 8.], [0., 1., 0., 1., 0., 1., 0., 1.]]> : !w
  %v = arith.constant dense<[[8., 7., 6., 5., 4., 3., 2., 1.], [2., 0., 0., 3., 0., 0., 4., 0.]]> : !w
  %w = arith.constant dense<[[1., 1., 2., 2., 3., 3., 4., 4.], [9., 8., 9., 8., 9., 8., 9., 8.]]> : !w
  %bias = arith.constant dense<[0.5, 1., 1.5, 2., 2.5, 3., 3.5, 4.]> : tensor<8xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%other : !y) -> !y
  %biases = linalg.broadcast ins(%bias : tensor<8xf32>) outs(%other : !y) dimensions = [0]
  %a = linalg.matmul ins(%x, %u : !x, !w) outs(%biases : !y) -> !y
  %b = linalg.matmul ins(%x, %u : !x, !w) outs(%other : !y) -> !y
  %c = linalg.matmul ins(%x, %v : !x, !w) outs(%zeros : !y) -> !y
  %d = linalg.matmul ins(%x, %w : !x, !w) outs(%biases : !y) -> !y
  return %a, %b, %c, %d : !y, !y, !y, !y
}
