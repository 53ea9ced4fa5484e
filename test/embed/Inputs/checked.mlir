// y[i, j] = x[i, j] * weights[j] + the sum of column j of x, for an x that has no negative element.
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
func.func @main(%x: tensor<?x5xi32>) -> tensor<?x5xi32> {
  %weights = arith.constant dense<[2, 3, 5, 7, 11]> : tensor<5xi32>
  %zeros = arith.constant dense<0> : tensor<5xi32>
  %zero = arith.constant 0 : i32
  %sums = linalg.reduce { arith.addi } ins(%x : tensor<?x5xi32>) outs(%zeros : tensor<5xi32>) dimensions = [0]
  %y = linalg.generic {indexing_maps = [#all, #column, #column, #all], iterator_types = ["parallel", "parallel"]}
         ins(%x, %weights, %sums : tensor<?x5xi32>, tensor<5xi32>, tensor<5xi32>) outs(%x : tensor<?x5xi32>) {
  ^bb0(%in: i32, %weight: i32, %sum: i32, %out: i32):
    %ok = arith.cmpi sge, %in, %zero : i32
    cf.assert %ok, "an element is negative"
    %scaled = arith.muli %in, %weight : i32
    %total = arith.addi %scaled, %sum : i32
    linalg.yield %total : i32
  } -> tensor<?x5xi32>
  return %y : tensor<?x5xi32>
}
