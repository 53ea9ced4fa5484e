// A step reads its operands from LDS, and starts later loads before it has done multiplying. All are 128 bits wide.
// RUN: sed 's/IN/f16/g; s/SUM/f32/g' %S/Inputs/conv.mlir | rcc - --target=gfx1100 --emit=gpu | FileCheck %s

// CHECK:     rocdl.raw.ptr.buffer.load {{.*}} : vector<4xi32>
// CHECK:     scf.while
// CHECK-DAG:   llvm.store {{.*}} : vector<4xi32>, !llvm.ptr<3>
// CHECK-DAG:   amdgpu.lds_barrier
// CHECK-DAG:   llvm.load {{.*}} : !llvm.ptr<3> -> vector<4xi32>
// CHECK-DAG:   rocdl.raw.ptr.buffer.load {{.*}} : vector<4xi32>
// CHECK:       amdgpu.wmma
// CHECK:       scf.condition
