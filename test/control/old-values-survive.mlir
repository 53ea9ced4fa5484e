// A buffer is moved or updated only when nothing reads its old elements any more.
// RUN: rcc-check %s
// RUN: rcc %s --emit=dispatch -o %t.mlir && rcc-check %t.mlir --reference=%s

func.func @exchanged(%x: tensor<5xi32>, %y: tensor<5xi32>) -> (tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %ramp = arith.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi32>
  %r:4 = scf.for %i = %c0 to %c4 step %c1 iter_args(%a = %x, %b = %y, %c = %ramp, %d = %ramp)
      -> (tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) {
    %element = tensor.extract %d[%i] : tensor<5xi32>
    %changed = tensor.insert %element into %a[%i] : tensor<5xi32>
    %sum = arith.addi %a, %c : tensor<5xi32>
    scf.yield %b, %changed, %a, %sum : tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>
  }
  return %r#0, %r#1, %r#2, %r#3 : tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>
}

// The first loop's result starts the inner loop in every trip, and a view of it is read at the end.
func.func @reused(%x: tensor<4xi32>) -> (tensor<4xi32>, tensor<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %first = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<4xi32> {
    %b = arith.addi %a, %x : tensor<4xi32>
    scf.yield %b : tensor<4xi32>
  }
  %view = tensor.extract_slice %first[1] [2] [1] : tensor<4xi32> to tensor<2xi32>
  %second = scf.for %i = %c0 to %c3 step %c1 iter_args(%total = %first) -> tensor<4xi32> {
    %inner = scf.for %j = %c0 to %i step %c1 iter_args(%a = %first) -> tensor<4xi32> {
      %number = arith.index_cast %i : index to i32
      %b = tensor.insert %number into %a[%j] : tensor<4xi32>
      scf.yield %b : tensor<4xi32>
    }
    %sum = arith.addi %total, %inner : tensor<4xi32>
    scf.yield %sum : tensor<4xi32>
  }
  %square = arith.muli %view, %view : tensor<2xi32>
  return %second, %square : tensor<4xi32>, tensor<2xi32>
}

// Scalars are carried too, and a position that comes from data makes a copy.
func.func @scalars(%x: tensor<?xf32>, %start: i32) -> (f32, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : i32
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%most = %zero, %at = %start, %a = %zeros) -> (f32, i32, tensor<4xf32>) {
    %element = tensor.extract %x[%i] : tensor<?xf32>
    %greater = arith.maximumf %most, %element : f32
    %low = arith.andi %at, %c3 : i32
    %index = arith.index_cast %low : i32 to index
    %b = tensor.insert %element into %a[%index] : tensor<4xf32>
    %after = arith.addi %at, %c3 : i32
    scf.yield %greater, %after, %b : f32, i32, tensor<4xf32>
  }
  return %r#0, %r#2 : f32, tensor<4xf32>
}
