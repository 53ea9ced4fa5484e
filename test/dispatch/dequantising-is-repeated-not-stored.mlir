// The sum loads the bytes and dequantises them itself, so no tensor of floats is stored before it.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not=memref.alloc
// RUN: rcc-check %s --device=emu://gfx1100
// CHECK: memref.alloc() : memref<16x16xi8>
// CHECK: memref.alloc() : memref<16xf32>
func.func @pooled(%x: tensor<16x16xi8>, %init: tensor<16xf32>) -> tensor<16xf32> {
  %zero_point = arith.constant dense<3> : tensor<16x16xi32>
  %scale = arith.constant dense<0.25> : tensor<16x16xf32>
  %bytes = linalg.matmul ins(%x, %x : tensor<16x16xi8>, tensor<16x16xi8>) outs(%x : tensor<16x16xi8>) -> tensor<16x16xi8>
  %wide = arith.extsi %bytes : tensor<16x16xi8> to tensor<16x16xi32>
  %steps = arith.subi %wide, %zero_point : tensor<16x16xi32>
  %floats = arith.sitofp %steps : tensor<16x16xi32> to tensor<16x16xf32>
  %scaled = arith.mulf %floats, %scale : tensor<16x16xf32>
  %sums = linalg.reduce {arith.addf} ins(%scaled : tensor<16x16xf32>) outs(%init : tensor<16xf32>) dimensions = [0]
  return %sums : tensor<16xf32>
}
