// One pass finds the maximum and the total in slices. Each workgroup of the second launch merges those for itself.
// RUN: rcc %s --target=gfx1100 --explain -o %t.vmfb | FileCheck %s
// RUN: rcc-check %s --target=gfx1100,gfx942 | FileCheck %s --check-prefix=TWO
// RUN: rcc-check %s --sample=2 --device=emu://gfx1100 | FileCheck %s --check-prefix=TWO
// RUN: rcc %s --target=gfx1100 --emit=config | rcc - -o - | cmp - %t.vmfb
// RUN: rcc %s --emit=dispatch | rcc - --target=gfx1100 -o - | cmp - %t.vmfb
// CHECK:     split_workgroups = 192
// CHECK:     fill_workgroups = 384
// CHECK-NOT: schedule
// TWO:       launches  2 (

// As in PyTorch's export, the maximum drops its axis and the total keeps it.
#each = affine_map<(i, j) -> (i, j)>
#dropped = affine_map<(i, j) -> (i)>
#kept = affine_map<(i, j) -> (i, 0)>
!rows = tensor<2x60001xf32>
func.func @main(%x: !rows) -> !rows {
  %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x1xf32>
  %max = linalg.reduce { arith.maximumf } ins(%x : !rows) outs(%lowest : tensor<2xf32>) dimensions = [1]
  %powers = linalg.generic {indexing_maps = [#each, #dropped, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x, %max : !rows, tensor<2xf32>) outs(%x : !rows) {
  ^bb0(%value: f32, %greatest: f32, %unused: f32):
    %below = arith.subf %value, %greatest : f32
    %power = math.exp %below : f32
    linalg.yield %power : f32
  } -> !rows
  %total = linalg.generic {indexing_maps = [#each, #kept], iterator_types = ["parallel", "reduction"]}
      ins(%powers : !rows) outs(%zeros : tensor<2x1xf32>) {
  ^bb0(%power: f32, %sum: f32):
    %next = arith.addf %power, %sum : f32
    linalg.yield %next : f32
  } -> tensor<2x1xf32>
  %y = linalg.generic {indexing_maps = [#each, #kept, #each], iterator_types = ["parallel", "parallel"]}
      ins(%powers, %total : !rows, tensor<2x1xf32>) outs(%x : !rows) {
  ^bb0(%power: f32, %sum: f32, %unused: f32):
    %share = arith.divf %power, %sum : f32
    linalg.yield %share : f32
  } -> !rows
  return %y : !rows
}
