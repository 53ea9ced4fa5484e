// The host computes each as it is written, and a dump carries that.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc %s --emit=dispatch | rcc - --target=gfx1100 -o - | cmp - %t.vmfb
// DEFINE: %{run} = rcc-run --module=%t.vmfb --device=emu://gfx1100

// In f64, 10 * 0.7 rounds to 7, but 90 * 0.7 falls short of 63.
// RUN: %{run} --function=scaled --input=10xi8=1 --expected_output=7xi8=1
// RUN: %{run} --function=scaled --input=90xi8=1 --expected_output=62xi8=1
func.func @scaled(%x: tensor<?xi8>) -> tensor<?xi8> {
  %c0 = arith.constant 0 : index
  %factor = arith.constant 0.7 : f64
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %count = arith.index_cast %n : index to i64
  %real = arith.sitofp %count : i64 to f64
  %product = arith.mulf %real, %factor : f64
  %whole = arith.fptosi %product : f64 to i64
  %size = arith.index_cast %whole : i64 to index
  %r = tensor.extract_slice %x[0] [%size] [1] : tensor<?xi8> to tensor<?xi8>
  return %r : tensor<?xi8>
}

// Pads to the next power of two.
// RUN: %{run} --function=power --input=3xi8=1,2,3 --expected_output=4xi8=1,2,3,0
// RUN: %{run} --function=power --input=5xi8=1 --expected_output=8xi8=1,1,1,1,1,0,0,0
func.func @power(%x: tensor<?xi8>) -> tensor<?xi8> {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %zero = arith.constant 0 : i8
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %count = arith.index_cast %n : index to i32
  %real = arith.sitofp %count : i32 to f32
  %log = math.log2 %real : f32
  %ceil = math.ceil %log : f32
  %bits = arith.fptosi %ceil : f32 to i32
  %power = arith.shli %one, %bits : i32
  %size = arith.index_cast %power : i32 to index
  %lacking = arith.subi %size, %n : index
  %r = tensor.pad %x low[0] high[%lacking] {
  ^bb0(%i: index):
    tensor.yield %zero : i8
  } : tensor<?xi8> to tensor<?xi8>
  return %r : tensor<?xi8>
}

// Without its sign, n - 3 is under 2 only for n of 3 and 4. That picks an element of a table.
// RUN: %{run} --function=table --input=2xi8=1 --expected_output=6xi8=1
// RUN: %{run} --function=table --input=4xi8=1 --expected_output=9xi8=1
// RUN: %{run} --function=table --input=5xi8=1 --expected_output=6xi8=1
func.func @table(%x: tensor<?xi8>) -> tensor<?xi8> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1 : i8
  %table = arith.constant dense<[6, 9]> : tensor<2xindex>
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %past = arith.subi %n, %c3 : index
  %is_near = arith.cmpi ult, %past, %c2 : index
  %at = arith.index_castui %is_near : i1 to index
  %size = tensor.extract %table[%at] : tensor<2xindex>
  %r = tensor.splat %one[%size] : tensor<?xi8>
  return %r : tensor<?xi8>
}
