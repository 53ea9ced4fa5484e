// Rows that are whole vectors get wide accesses. A dump holds that, and the other widths stay right.
// RUN: rcc %s --target=gfx1100 --explain -o %t.vmfb | FileCheck %s
// CHECK:      multiples = [1,8]
// CHECK-NEXT: s1 a multiple of 8
// CHECK:      all other sizes
// RUN: rcc %s --target=gfx1100 --emit=asm | FileCheck %s --check-prefix=ASM
// ASM: buffer_load_b128
// RUN: rcc %s --target=gfx1100 --emit=config -o %t.mlir && rcc %t.mlir -o - | cmp - %t.vmfb
// RUN: rcc-check %s --input=5x24xf16 --input=5xf16 --device=emu://gfx1100
// RUN: rcc-check %s --input=5x28xf16 --input=5xf16 --device=emu://gfx1100

// RUN: sed 's/rcc.config = {/&multiples = [1, 8], /' %t.mlir | not rcc - -o %t.bad 2>&1 | FileCheck %s --check-prefix=LAST
// LAST: the schedule for all other sizes cannot have `multiples`
func.func @scale(%x: tensor<?x?xf16>, %factors: tensor<?xf16>) -> tensor<?x?xf16> {
  %wide = linalg.broadcast ins(%factors : tensor<?xf16>) outs(%x : tensor<?x?xf16>) dimensions = [1]
  %y = arith.mulf %x, %wide : tensor<?x?xf16>
  return %y : tensor<?x?xf16>
}
