/* A HIP library that passes each call to the emulator, which the program has loaded. It counts what is alive, and
 * can make one call fail. */
#define _GNU_SOURCE
#include <dlfcn.h>

/* The call that takes `countdown` to 0 fails, and leaves its name in `failed`. */
_Atomic long countdown, live, allocations, uploads_of_weights;
const char *failed;

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
#define PASS(name) ((long (*)(PARAMETERS))dlsym(RTLD_DEFAULT, #name))(ARGUMENTS)
#define FAILS(name) (--countdown == 0 && (failed = #name))
enum { OUT_OF_MEMORY = 2, UNKNOWN = 999, HOST_TO_DEVICE = 1, WEIGHT_BYTES = 20 };

#define SURE(name) long name(PARAMETERS) { return PASS(name); }
#define PLAIN(name) int name(PARAMETERS) { return FAILS(name) ? UNKNOWN : PASS(name); }
#define CREATES(name) int name(PARAMETERS) { return FAILS(name) ? UNKNOWN : (live++, PASS(name)); }
/* A caller has no other way to release the object, so this one does so even when it fails. */
#define RELEASES(name) int name(PARAMETERS) { live -= (int)PASS(name) == 0; return FAILS(name) ? UNKNOWN : 0; }

SURE(hipGetErrorName) SURE(hipGetLastError) SURE(hipPeekAtLastError)
PLAIN(hipInit) PLAIN(hipRuntimeGetVersion) PLAIN(hipGetDeviceCount) PLAIN(hipGetDevicePropertiesR0600)
PLAIN(hipThreadExchangeStreamCaptureMode) PLAIN(hipGetDevice) PLAIN(hipSetDevice) PLAIN(hipMemGetInfo)
PLAIN(hipStreamIsCapturing) PLAIN(hipStreamSynchronize) PLAIN(hipStreamWaitEvent)
PLAIN(hipEventRecord) PLAIN(hipEventSynchronize) PLAIN(hipEventElapsedTime)
PLAIN(hipModuleGetFunction) PLAIN(hipModuleLaunchKernel)
CREATES(hipStreamCreateWithFlags) CREATES(hipEventCreate) CREATES(hipModuleLoadData)
RELEASES(hipFree) RELEASES(hipStreamDestroy) RELEASES(hipEventDestroy) RELEASES(hipModuleUnload)

int hipMalloc(PARAMETERS) { return FAILS(hipMalloc) ? OUT_OF_MEMORY : (live++, allocations++, PASS(hipMalloc)); }

int hipMemcpyAsync(PARAMETERS) {
  uploads_of_weights += (int)d == HOST_TO_DEVICE && c == WEIGHT_BYTES;
  return FAILS(hipMemcpyAsync) ? UNKNOWN : PASS(hipMemcpyAsync);
}
