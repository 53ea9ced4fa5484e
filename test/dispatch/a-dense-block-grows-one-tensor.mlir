// Each layer reads the first channels of the last concatenation and stores the next ones, so no value is stored twice.
// The parts lie in planes of 16 channels. The tail of a ragged tile must not read what other workgroups write.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not=memref.alloc
// RUN: rcc-check %s --device=emu://gfx1100 --function=dense
// RUN: rcc-check %s --device=emu://gfx942 --function=ragged
// CHECK-LABEL: func.func @"dense"
// CHECK: memref.alloc() : memref<3x20x16xf32>
// CHECK: memref.alloc() : memref<20x16xf32>
// CHECK-LABEL: func.func @"ragged"
// CHECK: memref.alloc() : memref<64x20xf32>
// CHECK: memref.alloc() : memref<64x10xf32>
!y = tensor<20x16xf32>
func.func @dense(%x: !y, %u: tensor<16x16xf32>, %v: tensor<32x16xf32>, %w: tensor<48x16xf32>) -> !y {
  %a = linalg.matmul ins(%x, %u : !y, tensor<16x16xf32>) outs(%x : !y) -> !y
  %b = linalg.matmul ins(%a, %u : !y, tensor<16x16xf32>) outs(%x : !y) -> !y
  %ab = tensor.concat dim(1) %a, %b : (!y, !y) -> tensor<20x32xf32>
  %c = linalg.matmul ins(%ab, %v : tensor<20x32xf32>, tensor<32x16xf32>) outs(%b : !y) -> !y
  %abc = tensor.concat dim(1) %ab, %c : (tensor<20x32xf32>, !y) -> tensor<20x48xf32>
  %d = linalg.matmul ins(%abc, %w : tensor<20x48xf32>, tensor<48x16xf32>) outs(%a : !y) -> !y
  return %d : !y
}

!z = tensor<64x10xf32>
func.func @ragged(%x: !z, %u: tensor<10x10xf32>, %v: tensor<20x10xf32>) -> !z {
  %a = linalg.matmul ins(%x, %u : !z, tensor<10x10xf32>) outs(%x : !z) -> !z
  %b = linalg.matmul ins(%a, %u : !z, tensor<10x10xf32>) outs(%a : !z) -> !z
  %ab = tensor.concat dim(1) %a, %b : (!z, !z) -> tensor<64x20xf32>
  %c = linalg.matmul ins(%ab, %v : tensor<64x20xf32>, tensor<20x10xf32>) outs(%x : !z) -> !z
  return %c : !z
}
