// Every way to convert FP8 and BF8, and a matrix product of each pair of them.

#include "common.h"

#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))

#define CONVERSIONS(f) \
  KERNEL widen_##f(const int *codes, VECTOR(float, 8) *values) { \
    int four = codes[ITEM]; \
    VECTOR(float, 2) low = __builtin_amdgcn_cvt_pk_f32_##f(four, 0), high = __builtin_amdgcn_cvt_pk_f32_##f(four, 1); \
    values[ITEM] = (VECTOR(float, 8)){__builtin_amdgcn_cvt_f32_##f(four, 0), __builtin_amdgcn_cvt_f32_##f(four, 1), \
                                      __builtin_amdgcn_cvt_f32_##f(four, 2), __builtin_amdgcn_cvt_f32_##f(four, 3), \
                                      low.x, low.y, high.x, high.y}; \
  } \
  /* The high half comes first, so that writing the low one must keep it. */ \
  KERNEL narrow_##f(const VECTOR(float, 4) *values, int *codes) { \
    VECTOR(float, 4) four = values[64 * GROUP + ITEM]; \
    int high = __builtin_amdgcn_cvt_pk_##f##_f32(four.z, four.w, -1, 1); \
    codes[64 * GROUP + ITEM] = __builtin_amdgcn_cvt_pk_##f##_f32(four.x, four.y, high, 0); \
  }
CONVERSIONS(fp8)
CONVERSIONS(bf8)

#if defined(__GFX12__)
typedef VECTOR(int, 2) Factor;
typedef VECTOR(float, 8) Sum;
#define MULTIPLY(f, g, x, y) __builtin_amdgcn_wmma_f32_16x16x16_##f##_##g##_w32_gfx12(a[ITEM], b[ITEM], c[ITEM])
#elif defined(WIDE)
typedef VECTOR(int, 8) Factor;
typedef VECTOR(float, 4) Sum;
#define MULTIPLY(f, g, x, y) __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a[ITEM], b[ITEM], c[ITEM], x, y, 0, 0, 0, 0)
#else
typedef long Factor;
typedef VECTOR(float, 4) Sum;
#define MULTIPLY(f, g, x, y) __builtin_amdgcn_mfma_f32_16x16x32_##f##_##g(a[ITEM], b[ITEM], c[ITEM], 0, 0, 0)
#endif

#define PRODUCT(f, g, x, y) KERNEL f##_##g(const Factor *a, const Factor *b, Sum *c) { c[ITEM] = MULTIPLY(f, g, x, y); }
PRODUCT(fp8, fp8, 0, 0)
PRODUCT(fp8, bf8, 0, 1)
PRODUCT(bf8, fp8, 1, 0)
PRODUCT(bf8, bf8, 1, 1)
