// Each function is checked on every f16, NaN and infinity among them.
// RUN: rcc-check %s --target=gfx1100,gfx942,gfx1201
// RUN: rcc %s --target=gfx1100 --device-libs=%t.missing -o %t.vmfb
// RUN: rcc %s --target=gfx1100 --emit=asm | FileCheck %s --implicit-check-not=v_div_ --implicit-check-not='v_cmp_{{.*}}_f{{16|32}}'
// CHECK-DAG: v_fma_mixhi_f16
// CHECK-DAG: v_rcp_f32
// CHECK-DAG: v_rsq_f32
// CHECK-DAG: v_pk_min_f16
// CHECK-DAG: v_pk_mul_f16
!halves = tensor<65536xf16>
!singles = tensor<65536xf32>
!bits = tensor<65536xi16>

// The argument only keeps this from being folded.
func.func private @every_half(%seed: i16) -> !halves {
  %bits = tensor.generate {
  ^bb0(%i: index):
    %number = arith.index_cast %i : index to i16
    %moved = arith.xori %number, %seed : i16
    tensor.yield %moved : i16
  } : !bits
  %x = arith.bitcast %bits : !bits to !halves
  return %x : !halves
}

func.func @functions(%seed: i16) -> (!halves, !halves, !halves, !halves, !halves) {
  %x = call @every_half(%seed) : (i16) -> !halves
  %erf = math.erf %x : !halves
  %tanh = math.tanh %x : !halves
  %exp = math.exp %x : !halves
  %six = arith.constant dense<-6.0> : !halves
  %sixth = arith.divf %x, %six : !halves
  %one = arith.constant dense<1.0> : !singles
  %wide = arith.extf %x : !halves to !singles
  %minus = arith.negf %wide : !singles
  %power = math.exp %minus : !singles
  %divisor = arith.addf %power, %one : !singles
  %sigmoid = arith.divf %one, %divisor : !singles
  %product = arith.mulf %wide, %sigmoid : !singles
  %silu = arith.truncf %product : !singles to !halves
  return %erf, %tanh, %exp, %sixth, %silu : !halves, !halves, !halves, !halves, !halves
}

func.func @every_clamp(%seed: i16) -> (!halves, !halves, !halves) {
  %x = call @every_half(%seed) : (i16) -> !halves
  %r:3 = call @clamps(%x) : (!halves) -> (!halves, !halves, !halves)
  return %r#0, %r#1, %r#2 : !halves, !halves, !halves
}

// A comparison of numbers cannot see the sign of a zero.
// RUN: sed 's/65536x/8x/; s/private @clamps/@clamps/' %s | rcc - --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --function=clamps --device=emu://gfx1100 --input=8xf16=-0.0,0,-6e-8,-2,2,7,-inf,nan \
// RUN:   | FileCheck %s --check-prefix=ZEROS
// ZEROS: 8xf16=0 0 0 0 2 7 0 NaN
// ZEROS: 8xf16=-0 0 0 -0.5 2 7 -inf NaN
// ZEROS: 8xf16=0 0 0 0 2 6 0 0
func.func private @clamps(%x: !halves) -> (!halves, !halves, !halves) {
  %zero = arith.constant dense<0.0> : !halves
  %slope = arith.constant dense<0.25> : !halves
  %six = arith.constant dense<6.0> : !halves
  %is_kept = arith.cmpf ugt, %x, %zero : !halves
  %relu = arith.select %is_kept, %x, %zero : tensor<65536xi1>, !halves

  %is_negative = arith.cmpf ogt, %zero, %x : !halves
  %high = arith.select %is_negative, %zero, %x : tensor<65536xi1>, !halves
  %is_positive = arith.cmpf olt, %zero, %x : !halves
  %low = arith.select %is_positive, %zero, %x : tensor<65536xi1>, !halves
  %scaled = arith.mulf %low, %slope : !halves
  %leaky = arith.addf %high, %scaled : !halves

  %is_low = arith.cmpf ule, %x, %zero : !halves
  %raised = arith.select %is_low, %zero, %x : tensor<65536xi1>, !halves
  %is_high = arith.cmpf ugt, %raised, %six : !halves
  %relu6 = arith.select %is_high, %six, %raised : tensor<65536xi1>, !halves
  return %relu, %leaky, %relu6 : !halves, !halves, !halves
}
