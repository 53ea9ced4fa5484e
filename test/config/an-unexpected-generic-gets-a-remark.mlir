// RUN: rcc %s --target=gfx1100 --emit=config 2>&1 | FileCheck %s
// CHECK: this sum of products uses the slow `generic` strategy
// CHECK: gfx1100 has no fast instruction that sums i1 products in i1
#x = affine_map<(i, j, k) -> (i, k)>
#w = affine_map<(i, j, k) -> (k, j)>
#y = affine_map<(i, j, k) -> (i, j)>
func.func @parity(%x: tensor<8x8xi1>, %w: tensor<8x8xi1>, %init: tensor<8x8xi1>) -> tensor<8x8xi1> {
  %y = linalg.generic {indexing_maps = [#x, #w, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : tensor<8x8xi1>, tensor<8x8xi1>) outs(%init : tensor<8x8xi1>) {
  ^bb0(%a: i1, %b: i1, %sum: i1):
    %product = arith.muli %a, %b : i1
    %next = arith.addi %sum, %product : i1
    linalg.yield %next : i1
  } -> tensor<8x8xi1>
  return %y : tensor<8x8xi1>
}
