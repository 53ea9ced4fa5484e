// RUN: rcc %s --target=gfx1100 --emit=asm | FileCheck %s --implicit-check-not=v_cmp_u_f32
// CHECK: v_pk_max_u16
// RUN: rcc %s --target=gfx950 --emit=asm | FileCheck %s --check-prefix=NATIVE --implicit-check-not=v_pk_max_u16
// NATIVE: v_cvt_pk_bf16_f32

// Every high half meets the low halves around a tie.
// RUN: rcc-check %s --target=gfx906,gfx942,gfx1031,gfx1100,gfx1201

// These are two ties, their neighbours, an overflow, a subnormal, an infinity, two NaNs that would carry into the
// sign, and one that shows only in its low half.
// RUN: sed 's/65536x6x/10x/g; s/private @round/@round/; /^func.func @every/,$d' %s | rcc - --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 \
// RUN:   --input=10xi32=1132494848,1132560384,1132494849,1132560383,2139095039,98304,-8388608,2147483647,-1,2139095041 \
// RUN:   | FileCheck %s --check-prefix=VALUES
// VALUES: 10xbf16=256 260 258 258 inf 1.83671e-40 -inf NaN NaN NaN
func.func private @round(%bits: tensor<65536x6xi32>) -> tensor<65536x6xbf16> {
  %wide = arith.bitcast %bits : tensor<65536x6xi32> to tensor<65536x6xf32>
  %narrow = arith.truncf %wide : tensor<65536x6xf32> to tensor<65536x6xbf16>
  return %narrow : tensor<65536x6xbf16>
}

// The argument only keeps this from being folded.
func.func @every(%seed: i16) -> tensor<65536x6xbf16> {
  %lows = arith.constant dense<[0, 1, 0x7fff, 0x8000, 0x8001, 0xffff]> : tensor<6xi32>
  %sixteen = arith.constant 16 : i32
  %bits = tensor.generate {
  ^bb0(%i: index, %j: index):
    %number = arith.index_cast %i : index to i16
    %moved = arith.xori %number, %seed : i16
    %wide = arith.extui %moved : i16 to i32
    %high = arith.shli %wide, %sixteen : i32
    %low = tensor.extract %lows[%j] : tensor<6xi32>
    %both = arith.ori %high, %low : i32
    tensor.yield %both : i32
  } : tensor<65536x6xi32>
  %rounded = call @round(%bits) : (tensor<65536x6xi32>) -> tensor<65536x6xbf16>
  return %rounded : tensor<65536x6xbf16>
}
