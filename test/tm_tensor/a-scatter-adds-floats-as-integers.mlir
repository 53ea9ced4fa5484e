// Only integer atomics are used, and the tables that they update are filled by a launch, not shipped as constants.
// RUN: rcc %s --target=gfx906,gfx942,gfx1031,gfx1100,gfx1201 --emit=asm \
// RUN:   | FileCheck %s --implicit-check-not=cmpswap --implicit-check-not='atomic_{{.*}}f32'
// CHECK: elementwise_0:
// CHECK: global_atomic_umax
// CHECK: global_atomic_add_x2

// In turn, f32 would give 0 for the first sum. A tiny element keeps its bits beside a huge one.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input='9x1xi32=0 0 0 1 2 2 3 -1 5' \
// RUN:   --input='9xf32=1e8 1 -1e8 1e-40 inf -inf 3e38 7 7' | FileCheck %s --check-prefix=SUMS
// SUMS: 5xf32=1 9.99995e-41 NaN 3e38 0
func.func @main(%places: tensor<9x1xi32>, %terms: tensor<9xf32>) -> tensor<5xf32> {
  %zeros = arith.constant dense<0.0> : tensor<5xf32>
  %sums = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false)
      ins(%terms, %places : tensor<9xf32>, tensor<9x1xi32>) outs(%zeros : tensor<5xf32>) {
  ^bb0(%term: f32, %sum: f32):
    %next = arith.addf %sum, %term : f32
    tm_tensor.yield %next : f32
  } -> tensor<5xf32>
  return %sums : tensor<5xf32>
}
