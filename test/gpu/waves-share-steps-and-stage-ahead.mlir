// DEFINE: %{schedule} =
// DEFINE: %{edit} = sed 's/rcc.config = {[^}]*}/rcc.config = {mma_kind = "wmma_f32_16x16x16_f16", %{schedule}}/' %t.mlir > %t.edited.mlir
// DEFINE: %{check} = %{edit} && rcc-check %t.edited.mlir --target=gfx1100 --reference=%s
// RUN: rcc %s --target=gfx1100 --emit=config -o %t.mlir

// With few outputs and a long sum, the selector shares the sum among waves.
// RUN: FileCheck %s --check-prefix=CHOSEN < %t.mlir
// CHOSEN: workers = [1, {{[0-9]+}}, {{[0-9]+}}, {{2|4}}]

// The bias is loaded before the loop. Inside it, the one barrier comes first, and stores to LDS go among the
// multiplies. Afterwards the waves add up their sums, and a lane stores eight channels at once.
// REDEFINE: %{schedule} = strategy = "igemm", tile_sizes = [32, 32, 64], workers = [1, 1, 1, 2], lds_buffers = 2
// RUN: %{check}
// RUN: rcc %t.edited.mlir --emit=asm | FileCheck %s
// CHECK:      .LBB0_1:
// CHECK-NOT:  ds_store
// CHECK:      s_barrier
// CHECK:      v_wmma
// CHECK:      ds_store_b128
// CHECK:      v_wmma
// CHECK-NOT:  s_barrier
// CHECK:      s_cbranch
// CHECK-NOT:  buffer_load
// CHECK:      s_barrier
// CHECK:      ds_store_b128
// CHECK:      s_barrier
// CHECK-NOT:  buffer_load
// CHECK:      buffer_store_b128

// Here the last step is ragged, and some threads have no block of the halo.
// REDEFINE: %{schedule} = strategy = "direct", tile_sizes = [16, 5, 7, 1, 3, 64], workers = [1, 1, 1, 4], lds_buffers = 2
// RUN: %{check}

// REDEFINE: %{schedule} = strategy = "igemm", tile_sizes = [32, 32, 48], workers = [1, 1, 1, 2]
// RUN: %{edit} && not rcc %t.edited.mlir -o %t.vmfb 2>&1 | FileCheck %s --check-prefix=UNEVEN
// UNEVEN: `tile_sizes[2]` must be a multiple of 32, for its workers to share
func.func @conv(%x: tensor<1x9x9x160xf16>, %w: tensor<32x3x3x160xf16>, %bias: tensor<32xf32>) -> tensor<1x7x7x32xf16> {
  %empty = tensor.empty() : tensor<1x7x7x32xf32>
  %init = linalg.broadcast ins(%bias : tensor<32xf32>) outs(%empty : tensor<1x7x7x32xf32>) dimensions = [0, 1, 2]
  %sum = linalg.conv_2d_nhwc_fhwc ins(%x, %w : tensor<1x9x9x160xf16>, tensor<32x3x3x160xf16>)
           outs(%init : tensor<1x7x7x32xf32>) -> tensor<1x7x7x32xf32>
  %y = arith.truncf %sum : tensor<1x7x7x32xf32> to tensor<1x7x7x32xf16>
  return %y : tensor<1x7x7x32xf16>
}
