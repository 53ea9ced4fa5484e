// IREE's functions, calls, constant globals and barriers are read, and attributes of any dialect are ignored.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input='2xf32=1 2' --expected_output='2xf32=13 28'
// RUN: rcc-check %s
#target = #hal.device.target<"hip", [#hal.executable.target<"rocm", "rocm-hsaco-fb", {ukernels = "none"}>]> : !hal.device
module @module attributes {stream.affinity.default = #hal.device.affinity<@device>} {
  util.global private @device = #target
  util.global private mutable @unused : tensor<i64>
  util.global private @scale {inlining_policy = #util.inline.never} = dense<[3.0, 4.0]> : tensor<2xf32>
  ml_program.global private @shift(dense<[10.0, 20.0]> : tensor<2xf32>) : tensor<2xf32>

  util.func private @scaled(%x: tensor<2xf32>) -> tensor<2xf32> {
    %scale = util.global.load immutable @scale : tensor<2xf32>
    %y = arith.mulf %x, %scale {lowering_config = #iree_gpu.lowering_config<{workgroup = [1]}>} : tensor<2xf32>
    util.return %y : tensor<2xf32>
  }

  util.func public @main(%x: tensor<2xf32> {iree.abi.name = "x"}) -> tensor<2xf32> attributes {iree.abi.stub} {
    %one = util.unfoldable_constant dense<1.0> : tensor<2xf32>
    %shift = ml_program.global_load_const @shift : tensor<2xf32>
    %kept:2 = util.optimization_barrier %x, %shift : tensor<2xf32>, tensor<2xf32>
    %y = util.call @scaled(%kept#0) : (tensor<2xf32>) -> tensor<2xf32>
    %z = arith.addf %y, %kept#1 : tensor<2xf32>
    %r = arith.mulf %z, %one : tensor<2xf32>
    util.return %r : tensor<2xf32>
  }
}
