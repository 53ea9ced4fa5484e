// A row stays in registers for its maximum, its total and its stores, and one wave needs no barrier to share it.
// RUN: rcc %s --target=gfx1100 --emit=asm | FileCheck %s --implicit-check-not=buffer_load --implicit-check-not=s_barrier
// CHECK:         buffer_load_b128
// CHECK-COUNT-8: ds_bpermute_b32
// CHECK:         buffer_store_b128
func.func @main(%x: tensor<64x128xf16>) -> tensor<64x128xf16> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<64x128xf16>) outs(%x : tensor<64x128xf16>) -> tensor<64x128xf16>
  return %y : tensor<64x128xf16>
}
