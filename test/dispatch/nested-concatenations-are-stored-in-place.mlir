// A detector's heads are joined, flattened and joined again, and no kernel copies them. Halves that are split and
// come together again are one store.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not="call @" --implicit-check-not=scf.if
// RUN: rcc-check %s --device=emu://gfx1100
// CHECK-COUNT-3: call @rcc.matmul
!m = tensor<?x8xf32>
!h = tensor<?x4xf32>
func.func @heads(%x: !m, %a: tensor<8x8xf32>, %b: tensor<8x8xf32>, %c: tensor<8x8xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !m
  %boxes = linalg.matmul ins(%x, %a : !m, tensor<8x8xf32>) outs(%x : !m) -> !m
  %classes = linalg.matmul ins(%x, %b : !m, tensor<8x8xf32>) outs(%x : !m) -> !m
  %coarse = linalg.matmul ins(%x, %c : !m, tensor<8x8xf32>) outs(%x : !m) -> !m
  %left = tensor.extract_slice %boxes[0, 0] [%n, 4] [1, 1] : !m to !h
  %right = tensor.extract_slice %boxes[0, 4] [%n, 4] [1, 1] : !m to !h
  %fine = tensor.concat dim(1) %left, %right, %classes : (!h, !h, !m) -> tensor<?x16xf32>
  %first = tensor.collapse_shape %fine [[0, 1]] : tensor<?x16xf32> into tensor<?xf32>
  %second = tensor.collapse_shape %coarse [[0, 1]] : !m into tensor<?xf32>
  %all = tensor.concat dim(0) %first, %second : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %all : tensor<?xf32>
}
