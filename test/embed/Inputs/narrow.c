/* Passes 4-bit integers with junk in their high bits, and 8-bit floats. */
#include <stdio.h>

#include "rcc_rt.h"

int main(int count, char **words) {
  uint8_t integers[] = {0x07, 0xa8}, floats[] = {0x38, 0x40};
  uint8_t negated[2], products[2];
  rcc_tensor arguments[] = {{integers, RCC_INTEGER(4), 1, {2}}, {floats, RCC_F8E4M3FN, 1, {2}}};
  rcc_tensor results[] = {{negated, RCC_INTEGER(4), 1, {2}}, {products, RCC_F8E4M3FN, 1, {2}}};
  rcc_module *module;
  rcc_executable *executable;
  if (count != 2 || rcc_module_from_file(words[1], &module) ||
      rcc_executable_load(module, RCC_BEST_DEVICE, &executable) ||
      rcc_call(executable, NULL, arguments, 2, results, 2))
    return puts(rcc_last_error()), 1;
  printf("%02x %02x %02x %02x\n", negated[0], negated[1], products[0], products[1]);
  rcc_executable_free(executable);
  rcc_module_free(module);
}
