/* Loads rcc's bundles and runs them on AMD GPUs. Link with -lrcc_rt.
 *
 * HIP is loaded when the program runs: from RCC_HIP_LIBRARY if that is set. Every function may be
 * called from several threads, on the same objects too. Tensors are dense and row-major. */
#ifndef RCC_RT_H
#define RCC_RT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rcc_status {
  RCC_OK = 0,
  RCC_ERROR_BUNDLE = 1,             /* The bundle cannot be read, or is not valid. */
  RCC_ERROR_ARGUMENTS = 2,          /* A name, tensor or pointer does not fit. */
  RCC_ERROR_NO_GPU = 3,             /* The machine has no AMD GPU. */
  RCC_ERROR_UNAVAILABLE = 4,        /* HIP, its driver or the device asked for cannot be used. */
  RCC_ERROR_NO_MATCHING_DEVICE = 5, /* The bundle has no code for the GPUs. */
  RCC_ERROR_OUT_OF_MEMORY = 6,
  RCC_ERROR_HIP = 7,                /* HIP reported a failure, such as a fault in a kernel. */
  RCC_ERROR_ASSERT = 8,             /* An assert in the compiled function failed. */
  RCC_ERROR_INTERNAL = 9
} rcc_status;

/* Integers have no sign. RCC_I1 takes a byte, which is 0 or 1. Any other element lies in the low bits of
 * 1, 2, 4 or 8 bytes, whichever is the fewest that hold it. The other bits of an argument are ignored. */
enum {
  RCC_I1, RCC_I8, RCC_I16, RCC_I32, RCC_I64, RCC_F16, RCC_BF16, RCC_F32, RCC_F64,
  RCC_F8E4M3FN, RCC_F8E5M2, RCC_F8E4M3FNUZ, RCC_F8E5M2FNUZ, RCC_F8E8M0FNU, RCC_F4E2M1FN
};
/* The integer of any width from 1 to 64 bits, as in RCC_INTEGER(4). */
#define RCC_INTEGER(bits) \
  ((bits) == 1 ? RCC_I1 : (bits) == 8 ? RCC_I8 : (bits) == 16 ? RCC_I16 : (bits) == 32 ? RCC_I32 : \
   (bits) == 64 ? RCC_I64 : 64 + (bits))

#define RCC_MAX_RANK 32
#define RCC_BEST_DEVICE (-1)

typedef struct rcc_tensor {
  void *data; /* The caller's memory. It may be null if the tensor is empty. */
  uint32_t element;
  uint32_t rank;
  size_t shape[RCC_MAX_RANK];
} rcc_tensor;

typedef struct rcc_module rcc_module;         /* A bundle that has been read. */
typedef struct rcc_executable rcc_executable; /* A module loaded on one GPU. */

/* Describes this thread's last failure. The text lasts until its next one. */
const char *rcc_last_error(void);

rcc_status rcc_module_from_file(const char *path, rcc_module **out);
/* The bytes are copied. */
rcc_status rcc_module_from_bytes(const void *bytes, size_t size, rcc_module **out);
/* Executables loaded from it stay valid. Null is ignored. */
void rcc_module_free(rcc_module *module);

/* Here and below, `function` may be null if the module has only one. */
rcc_status rcc_module_arity(const rcc_module *module, const char *function,
                            size_t *argument_count, size_t *result_count);

/* Sets each result's element, rank and shape to what these arguments give. No `data` is touched. */
rcc_status rcc_module_result_types(const rcc_module *module, const char *function,
                                   const rcc_tensor *arguments, size_t argument_count,
                                   rcc_tensor *results, size_t result_count);

/* The bytes that a tensor's data takes, or SIZE_MAX if its type is not valid. */
size_t rcc_tensor_bytes(const rcc_tensor *tensor);

/* Loads the code and uploads the constants. `device` is HIP's index, or RCC_BEST_DEVICE. */
rcc_status rcc_executable_load(const rcc_module *module, int device, rcc_executable **out);
/* HIP's index of its device. */
int rcc_executable_device(const rcc_executable *executable);
/* Waits for its work, and frees its device memory. Null is ignored. */
void rcc_executable_free(rcc_executable *executable);

/* Calls a function on host memory, and waits for the results. */
rcc_status rcc_call(const rcc_executable *executable, const char *function,
                    const rcc_tensor *arguments, size_t argument_count,
                    const rcc_tensor *results, size_t result_count);

/* Queues a call on device memory, on a hipStream_t or null for the default stream. Addresses must be
 * multiples of 16, and a result must overlap no other tensor; both are checked. It waits for the device
 * only if the function has asserts to report, or needs more room for intermediates than before.
 * The stream may be destroyed once it has been synchronised. One that is being captured is refused. */
rcc_status rcc_call_on_device(const rcc_executable *executable, const char *function,
                              const rcc_tensor *arguments, size_t argument_count,
                              const rcc_tensor *results, size_t result_count, void *stream);

#ifdef __cplusplus
}
#endif

#endif
