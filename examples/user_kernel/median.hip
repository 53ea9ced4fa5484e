// A 3x3 median filter, which removes isolated spikes from each plane of an image. Build it with
//   hipcc --genco --offload-arch=gfx1100 median.hip -o median.co
#include <hip/hip_runtime.h>

// The operands of the call in denoise.mlir, in order, and then its result.
extern "C" __global__ void median(const float *image, long planes, long height, long width, float *filtered) {
  long x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  long plane = blockIdx.z * height * width;

  // The image's edge is repeated.
  float window[9];
  for (int i = 0; i < 9; i++) {
    long row = y + i / 3 - 1, column = x + i % 3 - 1;
    row = row < 0 ? 0 : row < height ? row : height - 1;
    column = column < 0 ? 0 : column < width ? column : width - 1;
    window[i] = image[plane + row * width + column];
  }
  for (int i = 0; i < 5; i++) {
    for (int j = i + 1; j < 9; j++) {
      float a = window[i], b = window[j];
      window[i] = a < b ? a : b;
      window[j] = a < b ? b : a;
    }
  }
  filtered[plane + y * width + x] = window[4];
}
