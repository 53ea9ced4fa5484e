// y[i, j] = x[i, j] * weights[j] + the sums of row i and of column j, for an x that has no negative element.
// No one kernel can take both sums, so a call needs an arena.
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
#row = affine_map<(i, j) -> (i)>
func.func @main(%x: tensor<?x5xi32>) -> tensor<?x5xi32> {
  %weights = arith.constant dense<[2, 3, 5, 7, 11]> : tensor<5xi32>
  %zeros = arith.constant dense<0> : tensor<5xi32>
  %zero = arith.constant 0 : i32
  %sums = linalg.reduce { arith.addi } ins(%x : tensor<?x5xi32>) outs(%zeros : tensor<5xi32>) dimensions = [0]
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x5xi32>
  %start = tensor.splat %zero[%rows] : tensor<?xi32>
  %across = linalg.reduce { arith.addi } ins(%x : tensor<?x5xi32>) outs(%start : tensor<?xi32>) dimensions = [1]
  %y = linalg.generic {indexing_maps = [#all, #column, #column, #row, #all], iterator_types = ["parallel", "parallel"]}
         ins(%x, %weights, %sums, %across : tensor<?x5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<?xi32>)
         outs(%x : tensor<?x5xi32>) {
  ^bb0(%in: i32, %weight: i32, %sum: i32, %row: i32, %out: i32):
    %ok = arith.cmpi sge, %in, %zero : i32
    cf.assert %ok, "an element is negative"
    %scaled = arith.muli %in, %weight : i32
    %both = arith.addi %sum, %row : i32
    %total = arith.addi %scaled, %both : i32
    linalg.yield %total : i32
  } -> tensor<?x5xi32>
  return %y : tensor<?x5xi32>
}
