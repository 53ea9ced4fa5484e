// Attention around `linalg.softmax` is one launch on the matrix cores, with nothing stored but its result.
// RUN: rcc %s --emit=dispatch | FileCheck %s
// RUN: rcc %s --target=gfx1100,gfx942,gfx1031 --explain -o %t.vmfb 2>&1 | FileCheck %s --check-prefix=EXPLAIN
// CHECK-LABEL: func.func @"main"
// CHECK:       memref.alloc({{.*}}) : memref<4x?x64xf16>
// CHECK-NEXT:  call @rcc.attention_0
// CHECK-NEXT:  return
// EXPLAIN-DAG: attention, on wmma_f32_16x16x16_f16
// EXPLAIN-DAG: attention, on mfma_f32_16x16x16_f16
// EXPLAIN-DAG: dot_kind = dot2_f32_f16

// Its dump compiles onward to the same bundle.
// RUN: rcc %s --target=gfx1100 --emit=config -o %t.mlir
// RUN: rcc %s --target=gfx1100 -o %t.direct.vmfb
// RUN: rcc %t.mlir --target=gfx1100 -o %t.onward.vmfb
// RUN: cmp %t.direct.vmfb %t.onward.vmfb

// A schedule that does not fit says why.
// RUN: sed -E 's/tile_sizes = \[([0-9]+), [0-9]+\]/tile_sizes = [\1, 512]/' %t.mlir > %t.edited.mlir
// RUN: not rcc %t.edited.mlir --target=gfx1100 -o %t.vmfb 2>&1 | FileCheck %s --check-prefix=MISFIT
// MISFIT: this attention schedule does not fit: it needs {{[0-9]+}} bytes of LDS

// Only the workgroups of a sample need to run.
// RUN: rcc-check %s --device=emu://gfx1100 --input=4x300x64xf16 --input=4x64x77xf16 --input=4x77x64xf16 --sample=2
func.func @main(%q: tensor<4x?x64xf16>, %k: tensor<4x64x?xf16>, %v: tensor<4x?x64xf16>) -> tensor<4x?x64xf16> {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f16
  %queries = tensor.dim %q, %c1 : tensor<4x?x64xf16>
  %keys = tensor.dim %v, %c1 : tensor<4x?x64xf16>
  %no_scores = tensor.splat %zero[%queries, %keys] : tensor<4x?x?xf16>
  %scores = linalg.batch_matmul ins(%q, %k : tensor<4x?x64xf16>, tensor<4x64x?xf16>)
              outs(%no_scores : tensor<4x?x?xf16>) -> tensor<4x?x?xf16>
  %weights = linalg.softmax dimension(2) ins(%scores : tensor<4x?x?xf16>)
               outs(%no_scores : tensor<4x?x?xf16>) -> tensor<4x?x?xf16>
  %no_sums = tensor.splat %zero[%queries] : tensor<4x?x64xf16>
  %sums = linalg.batch_matmul ins(%weights, %v : tensor<4x?x?xf16>, tensor<4x?x64xf16>)
            outs(%no_sums : tensor<4x?x64xf16>) -> tensor<4x?x64xf16>
  return %sums : tensor<4x?x64xf16>
}
