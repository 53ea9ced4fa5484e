// Both operands are stored with the sum's loop outermost. They go into LDS as they are, and the reads transpose them.
// DEFINE: %{schedule} =
// DEFINE: %{edit} = sed 's/rcc.config = {[^}]*}/rcc.config = {strategy = "contraction", %{schedule}}/' %t.mlir > %t.edited.mlir
// DEFINE: %{check} = %{edit} && rcc-check %t.edited.mlir --target=gfx950 --reference=%s \
// DEFINE:   && rcc %t.edited.mlir --emit=asm | FileCheck %s --implicit-check-not=v_perm_b32
// RUN: rcc %s --target=gfx950 --emit=config -o %t.mlir

// The tiles are ragged in every loop.
// REDEFINE: %{schedule} = mma_kind = "mfma_f32_16x16x32_f16", tile_sizes = [64, 48, 64], workers = [1, 2, 1, 2], lds_buffers = 2
// RUN: %{check}
// REDEFINE: %{schedule} = mma_kind = "mfma_f32_32x32x16_f16", tile_sizes = [64, 64, 32], workers = [1, 1, 2]
// RUN: %{check}

// CHECK-DAG: ds_write_b128
// CHECK-DAG: ds_read_b64_tr_b16
// CHECK-DAG: v_mfma

func.func @product(%a: tensor<200x104xf16>, %b: tensor<200x136xf16>, %init: tensor<104x136xf32>) -> tensor<104x136xf32> {
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>,
                                      affine_map<(m, n, k) -> (m, n)>]
         ins(%a, %b : tensor<200x104xf16>, tensor<200x136xf16>) outs(%init : tensor<104x136xf32>) -> tensor<104x136xf32>
  return %y : tensor<104x136xf32>
}
