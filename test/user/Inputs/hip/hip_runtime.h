// The little of HIP that the tests' kernels need, so that they build with clang alone.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

struct dim3 {
  unsigned x, y, z;
};
#define AXES(name) \
  (dim3{(unsigned)__builtin_amdgcn_##name##_x(), (unsigned)__builtin_amdgcn_##name##_y(), (unsigned)__builtin_amdgcn_##name##_z()})
#define threadIdx AXES(workitem_id)
#define blockIdx AXES(workgroup_id)
#define blockDim AXES(workgroup_size)
