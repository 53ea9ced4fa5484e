// RUN: rcc %s --target=gfx1100 -o %t.vmfb

// 300 is 44 as an i8, and 200 is -56, which is 200 again without its sign.
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --function=narrow --input=300xf32=1 --expected_output=44xf32=1
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --function=narrow --input=200xf32=1 --expected_output=200xf32=1
func.func @narrow(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %byte = arith.index_cast %n : index to i8
  %size = arith.index_castui %byte : i8 to index
  %r = tensor.extract_slice %x[0] [%size] [1] : tensor<?xf32> to tensor<?xf32>
  return %r : tensor<?xf32>
}

// 70,000 squared is 605,032,704 as an i32, and 4,900,000,000 as an i64.
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --function=square --input=70000xi8=1 --expected_output=4xi8=1
func.func @square(%x: tensor<?xi8>) -> tensor<?xi8> {
  %c0 = arith.constant 0 : index
  %hundred = arith.constant 100 : i32
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %word = arith.index_cast %n : index to i32
  %square = arith.muli %word, %word : i32
  %digits = arith.remsi %square, %hundred : i32
  %size = arith.index_cast %digits : i32 to index
  %r = tensor.extract_slice %x[0] [%size] [1] : tensor<?xi8> to tensor<?xi8>
  return %r : tensor<?xi8>
}

// (3 - 10) / (3 - 5) is 3, rounded toward zero.
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --function=negative --input=3xi8=1 --expected_output=3xi8=1
func.func @negative(%x: tensor<?xi8>) -> tensor<?xi8> {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %c10 = arith.constant 10 : index
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %dividend = arith.subi %n, %c10 : index
  %divisor = arith.subi %n, %c5 : index
  %size = arith.divsi %dividend, %divisor : index
  %r = tensor.extract_slice %x[0] [%size] [1] : tensor<?xi8> to tensor<?xi8>
  return %r : tensor<?xi8>
}

// The host computes this offset as it is written. 5 * 2^62 wraps to 2^62.
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --function=wide --input=5xi8=10,11,12,13,14 --expected_output=1xi8=11
func.func @wide(%x: tensor<?xi8>) -> tensor<1xi8> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %huge = arith.constant 0x4000000000000000 : index
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %product = arith.muli %n, %huge : index
  %at = arith.remui %product, %c3 : index
  %r = tensor.extract_slice %x[%at] [1] [1] : tensor<?xi8> to tensor<1xi8>
  return %r : tensor<1xi8>
}
