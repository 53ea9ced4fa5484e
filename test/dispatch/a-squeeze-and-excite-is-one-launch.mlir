// Pooling and the two small products after it are one kernel, for any batch. Rows that were not pooled are not.
// RUN: rcc %s --target=gfx1100 --emit=config | FileCheck %s --implicit-check-not="call @"
// RUN: rcc-check %s --function=gate --device=emu://gfx1100
// RUN: rcc-check %s --function=gate --device=emu://gfx942
// RUN: rcc-check %s --function=wide --device=emu://gfx1201
// RUN: rcc %s --target=gfx1100 -o %t.vmfb
// RUN: rcc %s --target=gfx1100 --emit=config | rcc - -o - | cmp - %t.vmfb
// CHECK: strategy = "chain"
#transposed = [affine_map<(n, o, i) -> (n, i)>, affine_map<(n, o, i) -> (o, i)>, affine_map<(n, o, i) -> (n, o)>]

// CHECK-LABEL: func.func @"gate"
// CHECK: call @rcc.chain
func.func @gate(%x: tensor<?x13x11x72xf32>, %down: tensor<6x72xf32>, %up: tensor<6x72xf32>, %wide: tensor<?x72xf32>,
                %narrow: tensor<?x6xf32>) -> tensor<?x72xf32> {
  %pooled = linalg.reduce {arith.addf} ins(%x : tensor<?x13x11x72xf32>) outs(%wide : tensor<?x72xf32>) dimensions = [1, 2]
  %squeezed = linalg.matmul indexing_maps = #transposed ins(%pooled, %down : tensor<?x72xf32>, tensor<6x72xf32>)
                outs(%narrow : tensor<?x6xf32>) -> tensor<?x6xf32>
  %active = math.absf %squeezed : tensor<?x6xf32>
  %gate = linalg.matmul ins(%active, %up : tensor<?x6xf32>, tensor<6x72xf32>) outs(%wide : tensor<?x72xf32>) -> tensor<?x72xf32>
  return %gate : tensor<?x72xf32>
}

// CHECK-LABEL: func.func @"wide"
// CHECK: call @rcc.chain
func.func @wide(%x: tensor<1x1100xf16>, %down: tensor<20x1100xf16>, %up: tensor<1100x20xf16>,
                %narrow: tensor<1x20xf16>) -> tensor<1x1100xf16> {
  %squeezed = linalg.matmul indexing_maps = #transposed ins(%x, %down : tensor<1x1100xf16>, tensor<20x1100xf16>)
                outs(%narrow : tensor<1x20xf16>) -> tensor<1x20xf16>
  %gate = linalg.matmul indexing_maps = #transposed ins(%squeezed, %up : tensor<1x20xf16>, tensor<1100x20xf16>)
            outs(%x : tensor<1x1100xf16>) -> tensor<1x1100xf16>
  return %gate : tensor<1x1100xf16>
}

// CHECK-LABEL: func.func @"tokens"
// CHECK-COUNT-2: call @rcc.matmul
func.func @tokens(%x: tensor<100x8xf32>, %w: tensor<8x8xf32>) -> tensor<100x8xf32> {
  %a = linalg.matmul ins(%x, %w : tensor<100x8xf32>, tensor<8x8xf32>) outs(%x : tensor<100x8xf32>) -> tensor<100x8xf32>
  %b = linalg.matmul ins(%a, %w : tensor<100x8xf32>, tensor<8x8xf32>) outs(%x : tensor<100x8xf32>) -> tensor<100x8xf32>
  return %b : tensor<100x8xf32>
}
