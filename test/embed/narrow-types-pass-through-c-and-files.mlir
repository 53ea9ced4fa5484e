// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: cc %S/Inputs/narrow.c -I %root/runtime/c/include -L %bin -Wl,-rpath,%bin -lrcc_rt -o %t
// RUN: env RCC_HIP_LIBRARY=%bin/librcc_emulator.so %t %t.vmfb | FileCheck %s --check-prefix=C
// C: 09 08 4e d8

// The files that one run writes are int8 and float32, and the next run takes them.
// RUN: rcc-run --module=%t.vmfb --device=emu --input="2xi4=7 -8" --input="2xf8E4M3FN=1 2" \
// RUN:   --output=@%t.i.npy --output=@%t.f.npy --expected_output="2xi8=-7 -8" --expected_output="2xf32=7 -16"
// RUN: head -c 64 %t.i.npy | grep -a "'|i1'"
// RUN: head -c 64 %t.f.npy | grep -a "'<f4'"
// RUN: rcc-run --module=%t.vmfb --device=emu --input=@%t.i.npy --input=2xf8E4M3FN=@%t.f.npy | FileCheck %s
// CHECK:      2xi4=7 -8
// CHECK-NEXT: 2xf8E4M3FN=-48 128
func.func @main(%i: tensor<2xi4>, %f: tensor<2xf8E4M3FN>) -> (tensor<2xi4>, tensor<2xf8E4M3FN>) {
  %zero = arith.constant dense<0> : tensor<2xi4>
  %negated = arith.subi %zero, %i : tensor<2xi4>
  %factor = arith.sitofp %i : tensor<2xi4> to tensor<2xf8E4M3FN>
  %product = arith.mulf %factor, %f : tensor<2xf8E4M3FN>
  return %negated, %product : tensor<2xi4>, tensor<2xf8E4M3FN>
}
