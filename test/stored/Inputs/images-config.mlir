module attributes {rcc.stage = "config"} {
  func.func private @rcc.conv_0(%t0: memref<1x?x?x32xf32>, %t1: memref<1x?x?x32xf16>, %t2: memref<3x3x32x32xf16>, %t3: memref<1x?x?x32xf32>, %s0: index, %s1: index, %s2: index, %s3: index) {
    %c1 = arith.constant 1 : index
    %0 = memref.dim %t0, %c1 : memref<1x?x?x32xf32>
    %1 = arith.cmpi eq, %0, %s2 : index
    cf.assert %1, "wrong extent"
    %c2 = arith.constant 2 : index
    %2 = memref.dim %t0, %c2 : memref<1x?x?x32xf32>
    %3 = arith.cmpi eq, %2, %s3 : index
    cf.assert %3, "wrong extent"
    %4 = memref.dim %t1, %c1 : memref<1x?x?x32xf16>
    %5 = arith.cmpi eq, %4, %s0 : index
    cf.assert %5, "wrong extent"
    %6 = memref.dim %t1, %c2 : memref<1x?x?x32xf16>
    %7 = arith.cmpi eq, %6, %s1 : index
    cf.assert %7, "wrong extent"
    %8 = memref.dim %t3, %c1 : memref<1x?x?x32xf32>
    %9 = arith.cmpi eq, %8, %s2 : index
    cf.assert %9, "wrong extent"
    %10 = memref.dim %t3, %c2 : memref<1x?x?x32xf32>
    %11 = arith.cmpi eq, %10, %s3 : index
    cf.assert %11, "wrong extent"
    scf.forall (%d0, %d1, %d2) in (%s2, %s3, 32) {
      %c0 = arith.constant 0 : index
      %12 = memref.load %t0[%c0, %d0, %d1, %d2] : memref<1x?x?x32xf32>
      %c3 = arith.constant 3 : index
      %13 = scf.for %d3 = %c0 to %c3 step %c1 iter_args(%acc0_d3 = %12) -> (f32) {
        %14 = scf.for %d4 = %c0 to %c3 step %c1 iter_args(%acc0_d4 = %acc0_d3) -> (f32) {
          %c32 = arith.constant 32 : index
          %15 = scf.for %d5 = %c0 to %c32 step %c1 iter_args(%acc0_d5 = %acc0_d4) -> (f32) {
            %16 = affine.apply affine_map<(d0, d1) -> (d0 + d1)>(%d0, %d3)
            %17 = affine.apply affine_map<(d0, d1) -> (d0 + d1)>(%d1, %d4)
            %18 = memref.load %t1[%c0, %16, %17, %d5] : memref<1x?x?x32xf16>
            %19 = arith.extf %18 : f16 to f32
            %20 = memref.load %t2[%d3, %d4, %d5, %d2] : memref<3x3x32x32xf16>
            %21 = arith.extf %20 : f16 to f32
            %22 = arith.mulf %19, %21 : f32
            %23 = arith.addf %acc0_d5, %22 : f32
            scf.yield %23 : f32
          }
          scf.yield %15 : f32
        }
        scf.yield %14 : f32
      }
      memref.store %13, %t3[%c0, %d0, %d1, %d2] : memref<1x?x?x32xf32>
    } {rcc.config = {lds_buffers = 1, mma_kind = "wmma_f32_16x16x16_f16", promote_operands = [0, 1], strategy = "igemm", tile_sizes = [32, 1, 16, 288], wave_size = 32, workers = [1, 2, 1]}, rcc.target = "gfx1100"} loc("images.mlir":3:8)
    return
  } loc("images.mlir":3:8)

  func.func @"conv"(%t0: memref<1x?x?x32xf16>, %t1: memref<3x3x32x32xf16>, %t2: memref<1x?x?x32xf32>) -> (memref<1x?x?x32xf32>) attributes {rcc.indivisible = "the op on line 3 moves values between samples"} {
    %c1 = arith.constant 1 : index
    %s0 = memref.dim {rcc.size} %t0, %c1 : memref<1x?x?x32xf16>
    %c2 = arith.constant 2 : index
    %s1 = memref.dim {rcc.size} %t0, %c2 : memref<1x?x?x32xf16>
    %s2 = memref.dim {rcc.size} %t2, %c1 : memref<1x?x?x32xf32>
    %s3 = memref.dim {rcc.size} %t2, %c2 : memref<1x?x?x32xf32>
    %0 = affine.apply affine_map<(d0) -> (-d0)>(%s2)
    %1 = affine.apply affine_map<(d0, d1) -> (d0 - d1 - 2)>(%s0, %s2)
    %2 = arith.maxsi %0, %1 : index
    %3 = affine.min affine_map<(d0) -> (d0)>(%2)
    %c0 = arith.constant 0 : index
    %4 = arith.cmpi sge, %3, %c0 : index
    cf.assert %4, "sizes contradict each other: an operand is too small for the op's loops (line 3)"
    %5 = affine.apply affine_map<(d0) -> (-d0)>(%s3)
    %6 = affine.apply affine_map<(d0, d1) -> (d0 - d1 - 2)>(%s1, %s3)
    %7 = arith.maxsi %5, %6 : index
    %8 = affine.min affine_map<(d0) -> (d0)>(%7)
    %9 = arith.cmpi sge, %8, %c0 : index
    cf.assert %9, "sizes contradict each other: an operand is too small for the op's loops (line 3)"
    %10 = memref.dim %t0, %c1 : memref<1x?x?x32xf16>
    %11 = arith.cmpi eq, %10, %s0 : index
    cf.assert %11, "wrong extent"
    %12 = memref.dim %t0, %c2 : memref<1x?x?x32xf16>
    %13 = arith.cmpi eq, %12, %s1 : index
    cf.assert %13, "wrong extent"
    %14 = memref.dim %t2, %c1 : memref<1x?x?x32xf32>
    %15 = arith.cmpi eq, %14, %s2 : index
    cf.assert %15, "wrong extent"
    %16 = memref.dim %t2, %c2 : memref<1x?x?x32xf32>
    %17 = arith.cmpi eq, %16, %s3 : index
    cf.assert %17, "wrong extent"
    %t3 = memref.alloc(%s2, %s3) : memref<1x?x?x32xf32>
    call @rcc.conv_0(%t2, %t0, %t1, %t3, %s0, %s1, %s2, %s3) : (memref<1x?x?x32xf32>, memref<1x?x?x32xf16>, memref<3x3x32x32xf16>, memref<1x?x?x32xf32>, index, index, index, index) -> () loc("images.mlir":3:8)
    return %t3 : memref<1x?x?x32xf32>
  } loc("images.mlir":1:1)

}
