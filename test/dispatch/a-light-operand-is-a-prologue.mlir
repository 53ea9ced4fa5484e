// A scale for each channel, and a concatenation of two arguments, are computed as the product copies its tiles.
// An exponential would be computed too often, and gets a launch.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not="call @"
// RUN: rcc-check %s --device=emu://gfx1100 --function=scaled
// RUN: rcc-check %s --device=emu://gfx942 --function=joined
!x = tensor<50x24xf16>
!y = tensor<50x20xf32>

// CHECK-LABEL: func.func @"scaled"
// CHECK: call @rcc.matmul
func.func @scaled(%x: !x, %scale: tensor<24xf16>, %w: tensor<24x20xf16>, %init: !y) -> !y {
  %scales = linalg.broadcast ins(%scale : tensor<24xf16>) outs(%x : !x) dimensions = [0]
  %scaled = arith.mulf %x, %scales : !x
  %y = linalg.matmul ins(%scaled, %w : !x, tensor<24x20xf16>) outs(%init : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: func.func @"joined"
// CHECK: call @rcc.matmul
func.func @joined(%a: !x, %b: !x, %w: tensor<48x20xf16>, %init: !y) -> !y {
  %both = tensor.concat dim(1) %a, %b : (!x, !x) -> tensor<50x48xf16>
  %y = linalg.matmul ins(%both, %w : tensor<50x48xf16>, tensor<48x20xf16>) outs(%init : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: func.func @"heavy"
// CHECK: call @rcc.elementwise
// CHECK: call @rcc.matmul
func.func @heavy(%x: !x, %w: tensor<24x20xf16>, %init: !y) -> !y {
  %powers = math.exp %x : !x
  %y = linalg.matmul ins(%powers, %w : !x, tensor<24x20xf16>) outs(%init : !y) -> !y
  return %y : !y
}
