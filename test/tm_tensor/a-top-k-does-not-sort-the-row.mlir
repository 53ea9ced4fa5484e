// torch-mlir writes a top-k as a sort and a slice. Only the maxima of groups and the best groups are ranked.
// RUN: rcc %s --emit=dispatch -o %t.mlir && FileCheck %s --implicit-check-not='memref.alloc' < %t.mlir
// RUN: rcc-check %t.mlir --reference=%s --sample=1
// CHECK-DAG: memref.alloc() : memref<313xi64>
// CHECK-DAG: memref.alloc() : memref<1x10x1xi64>
// CHECK-DAG: memref.alloc() : memref<320x1xi64>
// CHECK-DAG: memref.alloc() : memref<1x10x1xi64>
// CHECK-DAG: memref.alloc() : memref<10xf32>
func.func @main(%scores: tensor<10000xf32>) -> tensor<10xf32> {
  %sorted = tm_tensor.sort dimension(0) outs(%scores : tensor<10000xf32>) {
  ^bb0(%a: f32, %b: f32):
    %in_order = arith.cmpf oge, %a, %b : f32
    tm_tensor.yield %in_order : i1
  } -> tensor<10000xf32>
  %best = tensor.extract_slice %sorted[0] [10] [1] : tensor<10000xf32> to tensor<10xf32>
  return %best : tensor<10xf32>
}
