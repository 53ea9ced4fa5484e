// RUN: rcc-check %s | FileCheck %s --implicit-check-not=launches
// CHECK-COUNT-3: launches 1 (attention

func.func @halves(%q: tensor<?x?x32xf16>, %k: tensor<?x40x32xf16>, %v: tensor<?x40x16xf16>, %out: tensor<?x?x16xf16>)
    -> tensor<?x?x16xf16> {
  %r = tm_tensor.attention ins(%q, %k, %v : tensor<?x?x32xf16>, tensor<?x40x32xf16>, tensor<?x40x16xf16>)
      outs(%out : tensor<?x?x16xf16>) -> tensor<?x?x16xf16>
  return %r : tensor<?x?x16xf16>
}

// With two keys, a quarter of the rows are masked whole, and give zeros.
func.func @masked(%q: tensor<2x17x8xf32>, %k: tensor<2x2x8xf32>, %mask: tensor<2x17x2xi1>) -> tensor<2x17x8xf32> {
  %r = tm_tensor.attention {scale = -0.3 : f64}
      ins(%q, %k, %k, %mask : tensor<2x17x8xf32>, tensor<2x2x8xf32>, tensor<2x2x8xf32>, tensor<2x17x2xi1>)
      outs(%q : tensor<2x17x8xf32>) -> tensor<2x17x8xf32>
  return %r : tensor<2x17x8xf32>
}

func.func @biased(%x: tensor<2x20x16xbf16>, %bias: tensor<2x20x20xbf16>) -> tensor<2x20x16xbf16> {
  %r = tm_tensor.attention
      ins(%x, %x, %x, %bias : tensor<2x20x16xbf16>, tensor<2x20x16xbf16>, tensor<2x20x16xbf16>, tensor<2x20x20xbf16>)
      outs(%x : tensor<2x20x16xbf16>) -> tensor<2x20x16xbf16>
  return %r : tensor<2x20x16xbf16>
}
