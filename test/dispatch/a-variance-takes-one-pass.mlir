// The centre is the total over a size that need not be the count. One pass still gives the squares around it.
// RUN: rcc %s --emit=dispatch | FileCheck %s
// RUN: rcc-check %s --data=unit --input=3x700xf32 --input=700xi8 --device=emu://gfx1100
// RUN: rcc-check %s --data=unit --input=3x700xf32 --input=350xi8 --device=emu://gfx942
// CHECK:     scf.for %
// CHECK-NOT: scf.for %
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @main(%x: tensor<3x?xf32>, %other: tensor<?xi8>) -> tensor<3xf32> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %other, %c0 : tensor<?xi8>
  %integer = arith.index_cast %size : index to i64
  %divisor = arith.sitofp %integer : i64 to f32
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %totals = linalg.reduce { arith.addf } ins(%x : tensor<3x?xf32>) outs(%zeros : tensor<3xf32>) dimensions = [1]
  %squares = linalg.generic {indexing_maps = [#each, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %totals : tensor<3x?xf32>, tensor<3xf32>) outs(%zeros : tensor<3xf32>) {
  ^bb0(%value: f32, %total: f32, %sum: f32):
    %centre = arith.divf %total, %divisor : f32
    %distance = arith.subf %value, %centre : f32
    %square = arith.mulf %distance, %distance : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<3xf32>
  return %squares : tensor<3xf32>
}
