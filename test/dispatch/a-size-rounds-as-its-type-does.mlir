// An f32 holds every usual size, and a call with another is refused. A bf16 does not, so the host rounds.
// RUN: sed s/FLOAT/f32/ %s | rcc - --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=257xi8=1 --expected_output=257xi8=1
// RUN: not rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=16777217xi8=1 2>&1 | FileCheck %s --check-prefix=CALL
// CALL: a size is outside the range in which rcc computes it exactly
// RUN: sed s/FLOAT/bf16/ %s | rcc - --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=257xi8=1 --expected_output=256xi8=1
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=259xi8=1 --expected_output=260xi8=1
func.func @through_a_float(%x: tensor<?xi8>) -> tensor<?xi8> {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i8
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %count = arith.index_cast %n : index to i64
  %real = arith.uitofp %count : i64 to FLOAT
  %rounded = arith.fptoui %real : FLOAT to i64
  %size = arith.index_cast %rounded : i64 to index
  %r = tensor.splat %one[%size] : tensor<?xi8>
  return %r : tensor<?xi8>
}
