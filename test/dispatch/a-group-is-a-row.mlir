// Channels find their group's sum through a table of c / 4. That is an index, so each group is a row of one kernel,
// which also stores the sums that are asked for.
// RUN: rcc %s --emit=dispatch | FileCheck %s
// RUN: rcc-check %s --target=gfx1100,gfx906 | FileCheck %s --check-prefix=ONE
// CHECK:     scf.forall (%d0, %d1, %d2) in (50, 3, 4)
// CHECK-NOT: scf.forall
// CHECK-NOT: i64
// ONE:       launches  1 (
func.func @main(%x: tensor<50x12xf32>) -> (tensor<50x12xf32>, tensor<3xf32>) {
  %groups = arith.constant dense<[0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2]> : tensor<12xi64>
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %grouped = tensor.expand_shape %x [[0], [1, 2]] output_shape [50, 3, 4] : tensor<50x12xf32> into tensor<50x3x4xf32>
  %sums = linalg.reduce { arith.addf } ins(%grouped : tensor<50x3x4xf32>) outs(%zeros : tensor<3xf32>) dimensions = [0, 2]
  %y = linalg.generic {indexing_maps = [affine_map<(p, c) -> (c)>, affine_map<(p, c) -> (p, c)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%groups : tensor<12xi64>) outs(%x : tensor<50x12xf32>) {
  ^bb0(%group: i64, %value: f32):
    %index = arith.index_cast %group : i64 to index
    %sum = tensor.extract %sums[%index] : tensor<3xf32>
    %scaled = arith.mulf %value, %sum : f32
    linalg.yield %scaled : f32
  } -> tensor<50x12xf32>
  return %y, %sums : tensor<50x12xf32>, tensor<3xf32>
}
