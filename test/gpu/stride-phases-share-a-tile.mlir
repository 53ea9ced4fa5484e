// A 3x3 input gradient of stride 2 has four phases, with nine taps in all. A wave that takes them all does nine
// multiplies in a step, and not sixteen.
// RUN: sed 's/ZEROS/1/g' %s > %t.mlir
// RUN: rcc %t.mlir --target=gfx1100 --emit=config | sed 's/rcc.config = {[^}]*}/rcc.config = {strategy = "direct", \
// RUN:   mma_kind = "wmma_f32_16x16x16_f16", tile_sizes = [2, 2, 16, 2, 8, 16, 2, 2], workers = [1, 1, 1]}/' > %t.shared.mlir
// RUN: rcc %t.shared.mlir --target=gfx1100 --emit=asm | FileCheck %s --check-prefix=SHARED
// RUN: rcc-check %t.shared.mlir --target=gfx1100 --reference=%t.mlir
// SHARED-COUNT-9: v_wmma
// SHARED-NOT: v_wmma

// An infinity meets no zero, and so does not become NaN.
// RUN: rcc %t.shared.mlir --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=1x32x8x8xf16=inf --input=16x32x3x3xf16=1 \
// RUN:   --input=1x16x16x16xf32=0 --expected_output=1x16x16x16xf32=inf

// A schedule may also give each phase a tile of its own.
// RUN: sed 's/tile_sizes = \[2, 2,/tile_sizes = [1, 1,/' %t.shared.mlir > %t.apart.mlir
// RUN: rcc %t.apart.mlir --target=gfx1100 --emit=asm | FileCheck %s --check-prefix=APART
// RUN: rcc-check %t.apart.mlir --target=gfx1100 --reference=%t.mlir
// APART-COUNT-4: v_wmma
// APART-NOT: v_wmma

// Wherever the zeros start, the phases cover the 16 outputs of a side in 8 rows.
// RUN: rcc %t.mlir --emit=dispatch | FileCheck %s
// RUN: sed 's/ZEROS/2/g' %s > %t.mlir && rcc %t.mlir --emit=dispatch | FileCheck %s
// RUN: rcc-check %t.mlir --target=gfx1100,gfx942,gfx1031
// CHECK: scf.forall {{.*}} in (16, 8, 8, 2, 2)
// CHECK-NOT: scf.forall

// Without the direct strategy the missing taps would be multiplied, so a large layer keeps its phases apart.
// RUN: sed 's/ZEROS/1/g; s/16x32x3/512x1024x3/; s/1x32x/64x1024x/g; s/1x16x16/64x512x16/; s/\[1, 32/[64, 1024/' %s > %t.mlir
// RUN: rcc %t.mlir --emit=dispatch | FileCheck %s --check-prefix=ONE
// RUN: rcc %t.mlir --emit=dispatch --use-direct-convolution=false | FileCheck %s --check-prefix=SEVERAL
// ONE: scf.forall
// ONE-NOT: scf.forall
// SEVERAL-COUNT-2: scf.forall

// A constant filter is packed, and its phases are still shared.
// RUN: python3 -c 'print("s/WEIGHTS/", *(f"{n * n %% 251:02x}3c" for n in range(4608)), "/", sep="")' > %t.sed
// RUN: sed -f %t.sed -e 's/ZEROS/1/g; s/ %%w: !filter,//; s|//constant||' %s > %t.mlir
// RUN: rcc %t.mlir --target=gfx1100 --use-igemm=false --explain -o %t.vmfb 2>&1 | FileCheck %s --check-prefix=CONSTANT
// RUN: rcc-check %t.mlir --target=gfx1100 --use-igemm=false
// CONSTANT-COUNT-2: batch (shared stride phases): 2 of 2
!filter = tensor<16x32x3x3xf16>
!result = tensor<1x16x16x16xf32>
func.func @main(%y: tensor<1x32x8x8xf16>, %w: !filter, %init: !result) -> !result {
  //constant %w = arith.constant dense<"0xWEIGHTS"> : !filter
  %zeros = arith.constant dense<0.0> : tensor<1x32x18x18xf16>
  %spread = tensor.insert_slice %y into %zeros[0, 0, ZEROS, ZEROS] [1, 32, 8, 8] [1, 1, 2, 2]
              : tensor<1x32x8x8xf16> into tensor<1x32x18x18xf16>
  %x = linalg.conv_2d_nchw_fchw ins(%spread, %w : tensor<1x32x18x18xf16>, !filter) outs(%init : !result) -> !result
  return %x : !result
}
