// A user's own schedule is kept even if it spills, with a warning.
// RUN: rcc %s --target=gfx1201 --use-igemm=false --use-direct-convolution=false --emit=config \
// RUN:   | sed 's/rcc.config = {[^}]*}/rcc.config = {strategy = "generic", tile_sizes = [16384, 16], workers = [1024, 1]}/' \
// RUN:   | rcc - --explain 2>&1 | FileCheck %s
// CHECK: warning: `matmul_0` spills [[#BYTES:]] bytes of registers a thread on gfx1201
// CHECK: tile_sizes = [16384,16]
// CHECK: [[#BYTES]] bytes of scratch
func.func @main(%x: tensor<?x?xi64>, %w: tensor<?x2x63xi64>, %init: tensor<?x2x63xi64>) -> tensor<?x2x63xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?x?xi64>
  %channels = tensor.dim %x, %c1 : tensor<?x?xi64>
  %half = affine.apply affine_map<()[c] -> (c floordiv 2)>()[%channels]
  %groups = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, %half] : tensor<?x?xi64> into tensor<?x2x?xi64>
  %y = linalg.contract indexing_maps = [affine_map<(g, n, c, f) -> (n, g, c)>,
                                        affine_map<(g, n, c, f) -> (c, g, f)>,
                                        affine_map<(g, n, c, f) -> (n, g, f)>]
         ins(%groups, %w : tensor<?x2x?xi64>, tensor<?x2x63xi64>) outs(%init : tensor<?x2x63xi64>) -> tensor<?x2x63xi64>
  return %y : tensor<?x2x63xi64>
}
