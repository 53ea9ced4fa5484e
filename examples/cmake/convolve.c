/* Compiles a convolution for this machine's GPUs, runs it, and prints the results.
 *
 * Without a GPU, set RCC_HIP_LIBRARY to librcc_emulator.so. */
#include <rcc_compile.h>
#include <rcc_rt.h>
#include <stdio.h>
#include <stdlib.h>

/* The sum of each 3x3 window of an image, and the error function of that sum. */
static const char source[] =
    "func.func @main(%image: tensor<1x1x4x4xf32>) -> (tensor<1x1x2x2xf32>, tensor<1x1x2x2xf32>) {\n"
    "  %ones = arith.constant dense<1.0> : tensor<1x1x3x3xf32>\n"
    "  %zeros = arith.constant dense<0.0> : tensor<1x1x2x2xf32>\n"
    "  %sums = linalg.conv_2d_nchw_fchw ins(%image, %ones : tensor<1x1x4x4xf32>, tensor<1x1x3x3xf32>)\n"
    "            outs(%zeros : tensor<1x1x2x2xf32>) -> tensor<1x1x2x2xf32>\n"
    "  %erfs = math.erf %sums : tensor<1x1x2x2xf32>\n"
    "  return %sums, %erfs : tensor<1x1x2x2xf32>, tensor<1x1x2x2xf32>\n"
    "}\n";

static void check(rcc_status status) {
  if (status != RCC_OK) {
    fprintf(stderr, "error: %s\n", rcc_last_error());
    exit(1);
  }
}

static rcc_module *compile(void) {
  const char *options[] = {"--target=native"};
  rcc_compilation *compilation;
  rcc_compile_status status = rcc_compile("sums.mlir", source, sizeof source - 1, options, 1, &compilation);

  size_t count, size;
  const rcc_diagnostic *diagnostics = rcc_compilation_diagnostics(compilation, &count);
  for (size_t i = 0; i < count; i++) fprintf(stderr, "%s\n", diagnostics[i].rendered);
  if (status != RCC_COMPILE_OK) exit(1);

  rcc_module *module;
  const void *bundle = rcc_compilation_output(compilation, &size);
  check(rcc_module_from_bytes(bundle, size, &module));
  rcc_compilation_free(compilation);
  return module;
}

int main(void) {
  rcc_module *module = compile();
  rcc_executable *executable;
  check(rcc_executable_load(module, RCC_BEST_DEVICE, &executable));

  float pixels[16], sums[4], erfs[4];
  for (int i = 0; i < 16; i++) pixels[i] = i / 100.0f;
  rcc_tensor image = {pixels, RCC_F32, 4, {1, 1, 4, 4}};
  rcc_tensor results[] = {{sums, RCC_F32, 4, {1, 1, 2, 2}}, {erfs, RCC_F32, 4, {1, 1, 2, 2}}};
  check(rcc_call(executable, "main", &image, 1, results, 2));
  for (int i = 0; i < 4; i++) printf("erf(%.2f) = %.4f\n", sums[i], erfs[i]);

  rcc_executable_free(executable);
  rcc_module_free(module);
  return 0;
}
