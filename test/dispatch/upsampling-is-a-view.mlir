// PyTorch's nearest upsampling finds its source in floats. The convolution reads that source itself, at any length,
// and `direct` still finds its window. Past 2^24 floats round, so there they stay floats.
// RUN: rcc %s --emit=dispatch | FileCheck %s --implicit-check-not="call @"
// RUN: rcc-check %s --device=emu://gfx1100 --function=doubled --use-igemm=false
// RUN: rcc-check %s --device=emu://gfx1100 --function=tripled
// CHECK-NOT: arith.fptosi
// CHECK: func.func private @rcc.elementwise
// CHECK: arith.fptosi
#id = affine_map<(n, w, c) -> (n, w, c)>
!x = tensor<1x?x16xf16>
!y = tensor<1x?x16xf32>

// CHECK-LABEL: func.func @"doubled"
// CHECK: call @rcc.conv
func.func @doubled(%x: !x, %w: tensor<3x16x16xf16>) -> !y {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %length = tensor.dim %x, %c1 : !x
  %whole = arith.index_cast %length : index to i64
  %float = arith.sitofp %whole : i64 to f32
  %last = arith.subf %float, %one : f32
  %twice = arith.mulf %float, %two : f32
  %longer = arith.fptosi %twice : f32 to i64
  %n = arith.index_cast %longer : i64 to index
  %empty = tensor.empty(%n) : !x
  %up = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel", "parallel", "parallel"]} outs(%empty : !x) {
  ^bb0(%unused: f16):
    %i = linalg.index 1 : index
    %c = linalg.index 2 : index
    %0 = arith.index_cast %i : index to i64
    %1 = arith.sitofp %0 : i64 to f32
    %2 = arith.divf %1, %two : f32
    %3 = math.floor %2 : f32
    %4 = arith.maximumf %3, %zero : f32
    %5 = arith.minimumf %4, %last : f32
    %6 = arith.fptosi %5 : f32 to i64
    %7 = arith.index_cast %6 : i64 to index
    %8 = tensor.extract %x[%c0, %7, %c] : !x
    linalg.yield %8 : f16
  } -> !x
  %nothing = arith.constant 0.0 : f16
  %padded = tensor.pad %up low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%a: index, %b: index, %c: index):
    tensor.yield %nothing : f16
  } : !x to !x
  %init = tensor.splat %zero[%n] : !y
  %y = linalg.conv_1d_nwc_wcf ins(%padded, %w : !x, tensor<3x16x16xf16>) outs(%init : !y) -> !y
  return %y : !y
}

func.func private @thirds(%x: tensor<?x4xf32>, %n: index) -> tensor<?x4xf32> {
  %three = arith.constant 3.0 : f32
  %up = tensor.generate %n {
  ^bb0(%i: index, %c: index):
    %0 = arith.index_cast %i : index to i64
    %1 = arith.sitofp %0 : i64 to f32
    %2 = arith.divf %1, %three : f32
    %3 = math.floor %2 : f32
    %4 = arith.fptosi %3 : f32 to i64
    %5 = arith.index_cast %4 : i64 to index
    %6 = tensor.extract %x[%5, %c] : tensor<?x4xf32>
    tensor.yield %6 : f32
  } : tensor<?x4xf32>
  return %up : tensor<?x4xf32>
}

// CHECK-LABEL: func.func @"tripled"
// CHECK: call @rcc.matmul
func.func @tripled(%x: tensor<7x4xf32>, %w: tensor<4x4xf32>, %init: tensor<21x4xf32>) -> tensor<21x4xf32> {
  %n = arith.constant 21 : index
  %open = tensor.cast %x : tensor<7x4xf32> to tensor<?x4xf32>
  %up = func.call @thirds(%open, %n) : (tensor<?x4xf32>, index) -> tensor<?x4xf32>
  %y = linalg.matmul ins(%up, %w : tensor<?x4xf32>, tensor<4x4xf32>) outs(%init : tensor<21x4xf32>) -> tensor<21x4xf32>
  return %y : tensor<21x4xf32>
}

// CHECK-LABEL: func.func @"rounded"
// CHECK: call @rcc.elementwise
func.func @rounded(%x: tensor<7000000x4xf32>) -> tensor<?x4xf32> {
  %n = arith.constant 21000000 : index
  %open = tensor.cast %x : tensor<7000000x4xf32> to tensor<?x4xf32>
  %up = func.call @thirds(%open, %n) : (tensor<?x4xf32>, index) -> tensor<?x4xf32>
  return %up : tensor<?x4xf32>
}
