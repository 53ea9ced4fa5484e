// A blob gives an i4 a byte, of which the high bits mean nothing, and an i48 six bytes.
// RUN: rcc-check %s --device=emu://gfx1100
// RUN: rcc %s --target=gfx1100 -o %t
// RUN: rcc-run --module=%t --device=emu --input=2xi48=10 --expected_output="2xi48=71 -82" --expected_output="2xi4=7 -8"
func.func @main(%x: tensor<2xi48>) -> (tensor<2xi48>, tensor<2xi4>) {
  %scales = arith.constant dense_resource<scales> : tensor<2xi4>
  %shifts = arith.constant dense_resource<shifts> : tensor<2xi48>
  %wide = arith.extsi %scales : tensor<2xi4> to tensor<2xi48>
  %scaled = arith.muli %x, %wide : tensor<2xi48>
  %y = arith.addi %scaled, %shifts : tensor<2xi48>
  return %y, %scales : tensor<2xi48>, tensor<2xi4>
}

{-#
  dialect_resources: {
    builtin: { scales: "0x0100000007F8", shifts: "0x01000000010000000000FEFFFFFFFFFF" }
  }
#-}
