// Both the loads and the stores are wide, and the padding is applied before LDS.
// RUN: rcc %s --target=gfx1100 --emit=asm | FileCheck %s --implicit-check-not=buffer_load_u16 --implicit-check-not=buffer_store_b16
// RUN: rcc-check %s --target=gfx1100,gfx942
// RUN: rcc-check %s --sample=3 --device=emu://gfx1100
// CHECK: buffer_load_b128
// CHECK: ds_store_b16
// CHECK: s_barrier
// CHECK: ds_load_b128
// CHECK: buffer_store_b128

// An edited tile need not divide anything.
// RUN: rcc %s --target=gfx1100 --emit=config | sed 's/transpose_tile = \[[0-9, ]*\]/transpose_tile = [7, 45]/' > %t.mlir
// RUN: grep -F '[7, 45]' %t.mlir
// RUN: rcc-check %t.mlir --reference=%s --device=emu://gfx1100
func.func @main(%x: tensor<197x136xf16>, %y: tensor<136x200xf16>) -> tensor<136x200xf16> {
  %one = arith.constant 1.0 : f16
  %padded = tensor.pad %x low[2, 0] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f16
  } : tensor<197x136xf16> to tensor<200x136xf16>
  %turned = linalg.transpose ins(%padded : tensor<200x136xf16>) outs(%y : tensor<136x200xf16>) permutation = [1, 0]
  %product = arith.mulf %turned, %y : tensor<136x200xf16>
  return %product : tensor<136x200xf16>
}
