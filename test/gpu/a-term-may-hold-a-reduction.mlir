// The greatest of the sums of each row's pairs. The inner sum depends on the outer loop, so it is computed inside it.
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc-run --module=%t.vmfb --device=emu://gfx1100 --input=2x3x2xi32=1,2,9,-3,4,4,-1,-1,0,-5,7,-8 --expected_output=2xi32=8,-1
// RUN: rcc %s --target=gfx1100 --emit=config | rcc - -o - | cmp - %t.vmfb

// A dump is verified as it is read.
// RUN: sed 's/t1\[%%i\] : memref<2xi32>/t0[%%i, %%c0, %%c0] : memref<2x3x2xi32>/' %s | not rcc - --target=gfx1100 -o %t.vmfb 2>&1 | FileCheck %s
// CHECK: is malformed: an argument or constant is written
module attributes {rcc.stage = "dispatch"} {
  func.func private @rcc.best_pair(%t0: memref<2x3x2xi32>, %t1: memref<2xi32>) {
    scf.forall (%i) in (2) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %zero = arith.constant 0 : i32
      %least = arith.constant -100 : i32
      %best = scf.for %j = %c0 to %c3 step %c1 iter_args(%so_far = %least) -> (i32) {
        %sum = scf.for %k = %c0 to %c2 step %c1 iter_args(%partial = %zero) -> (i32) {
          %x = memref.load %t0[%i, %j, %k] : memref<2x3x2xi32>
          %more = arith.addi %partial, %x : i32
          scf.yield %more : i32
        }
        %greater = arith.maxsi %so_far, %sum : i32
        scf.yield %greater : i32
      }
      memref.store %best, %t1[%i] : memref<2xi32>
    }
    return
  }

  func.func @main(%x: memref<2x3x2xi32>) -> memref<2xi32> {
    %y = memref.alloc() : memref<2xi32>
    call @rcc.best_pair(%x, %y) : (memref<2x3x2xi32>, memref<2xi32>) -> ()
    return %y : memref<2xi32>
  }
}
