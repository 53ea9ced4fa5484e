// What an arm or a trip demands of the sizes is checked if it runs, and then before any launch.
// RUN: rcc %s --emit=config --target=gfx1100 -o %t.mlir && rcc %t.mlir -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --function=arms --input="3xi32=1 2 3" --expected_output="3xi32=11 22 33" --expected_output=2xi32=7
// RUN: rcc-run --module=%t.vmfb --function=arms --input="5xi32=1 2 3 4 5" --expected_output="4xi32=2 3 4 5" --expected_output=5xi32=7
// RUN: not rcc-run --module=%t.vmfb --function=arms --input=2xi32=1 2>&1 | FileCheck %s --check-prefix=ARM
// RUN: not rcc-run --module=%t.vmfb --function=arms --input=10xi32=1 2>&1 | FileCheck %s --check-prefix=ASSERT
// RUN: rcc-run --module=%t.vmfb --function=trips --input="3xi32=1 2 3" --expected_output=1xi32=6
// RUN: not rcc-run --module=%t.vmfb --function=trips --input=2xi32=1 2>&1 | FileCheck %s --check-prefix=TRIP
func.func @arms(%x: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c9 = arith.constant 9 : index
  %seven = arith.constant 7 : i32
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %is_short = arith.cmpi slt, %n, %c4 : index
  %r:2 = scf.if %is_short -> (tensor<?xi32>, index) {
    %tens = arith.constant dense<[10, 20, 30]> : tensor<3xi32>
    // ARM: a dynamic dimension must be 3 (line [[@LINE+1]])
    %three = tensor.cast %x : tensor<?xi32> to tensor<3xi32>
    %sum = arith.addi %three, %tens : tensor<3xi32>
    %any = tensor.cast %sum : tensor<3xi32> to tensor<?xi32>
    scf.yield %any, %c2 : tensor<?xi32>, index
  } else {
    %less = arith.subi %n, %c1 : index
    %tail = tensor.extract_slice %x[1] [%less] [1] : tensor<?xi32> to tensor<?xi32>
    %is_long = arith.cmpi sgt, %n, %c9 : index
    %checked = scf.if %is_long -> tensor<?xi32> {
      %false = arith.constant false
      // ASSERT: assertion failed: too long
      cf.assert %false, "too long"
      scf.yield %x : tensor<?xi32>
    } else {
      scf.yield %tail : tensor<?xi32>
    }
    scf.yield %checked, %n : tensor<?xi32>, index
  }
  %sevens = tensor.splat %seven[%r#1] : tensor<?xi32>
  return %r#0, %sevens : tensor<?xi32>, tensor<?xi32>
}

func.func @trips(%x: tensor<?xi32>) -> tensor<1xi32> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  %zero = arith.constant dense<0> : tensor<1xi32>
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %zero) -> tensor<1xi32> : i32 {
    %at = arith.index_cast %i : i32 to index
    // TRIP: a slice reaches outside its tensor (line [[@LINE+1]])
    %element = tensor.extract_slice %x[%at] [1] [1] : tensor<?xi32> to tensor<1xi32>
    %next = arith.addi %sum, %element : tensor<1xi32>
    scf.yield %next : tensor<1xi32>
  }
  return %r : tensor<1xi32>
}
