// A wave multiplies at priority 2, then 1, then 0, and copies at 3. A product that waits for DRAM keeps to 0 and 3.
// RUN: sed 's/DEPTH/2048/g' %s | rcc - --target=gfx1100 --emit=asm | FileCheck %s
// RUN: sed 's/DEPTH/256/g' %s | rcc - --target=gfx1100 --emit=asm | FileCheck %s --check-prefix=SHORT
// CHECK-DAG: s_setprio 3
// CHECK-DAG: s_setprio 2
// CHECK-DAG: s_setprio 1
// CHECK-DAG: s_setprio 0
// SHORT-NOT: s_setprio {{1|2}}
!result = tensor<2048x2048xf32>
func.func @main(%a: tensor<2048xDEPTHxf16>, %b: tensor<DEPTHx2048xf16>, %init: !result) -> !result {
  %c = linalg.matmul ins(%a, %b : tensor<2048xDEPTHxf16>, tensor<DEPTHx2048xf16>) outs(%init : !result) -> !result
  return %c : !result
}
