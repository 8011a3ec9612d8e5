/* What printed kernels build on. It needs gcc 12 or clang, and FEATURES and VECTOR_BITS to be defined. */

#include <stdbool.h>

#ifdef FEATURES
#define TARGET __attribute__((target(FEATURES)))
#else
#define TARGET
#endif

/* Each rounding is deliberate, so no product may be fused into a sum. And a program is free to compare a value
 * with itself, or with the end of its range. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wtautological-compare"
#define KERNEL TARGET __attribute__((noinline, min_vector_width(VECTOR_BITS)))
#define HOST KERNEL __attribute__((optnone))
#else
#pragma GCC optimize("fp-contract=off")
/* Kernels are scheduled already. These passes would only make them run out of registers. */
#pragma GCC optimize("no-ivopts", "no-schedule-insns", "no-tree-vectorize")
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wsign-compare" /* it misses the cast in (u8)(x ^ 255) != 0 */
#define KERNEL TARGET __attribute__((noipa))
#define HOST KERNEL __attribute__((optimize("O0")))
#endif
#define HELPER static inline TARGET __attribute__((always_inline, unused))

#if defined(__SANITIZE_ADDRESS__)
#define ADDRESSES_ARE_CHECKED 1
#elif defined(__has_feature)
#define ADDRESSES_ARE_CHECKED __has_feature(address_sanitizer)
#else
#define ADDRESSES_ARE_CHECKED 0
#endif

/* Types. Each has a twin for memory, which may be unaligned and is accessed under several types. */

#define IN_MEMORY(T) typedef T T##_in_memory __attribute__((may_alias, aligned(1)))
#define SCALAR(T, definition) typedef definition T; IN_MEMORY(T)
#define VECTOR(T, element, lanes) \
    typedef element T __attribute__((vector_size(lanes * sizeof(element)))); \
    typedef element T##_lane; \
    IN_MEMORY(T)

SCALAR(i8, __INT8_TYPE__);
SCALAR(i16, __INT16_TYPE__);
SCALAR(i32, __INT32_TYPE__);
SCALAR(i64, __INT64_TYPE__);
SCALAR(u8, __UINT8_TYPE__);
SCALAR(u16, __UINT16_TYPE__);
SCALAR(u32, __UINT32_TYPE__);
SCALAR(u64, __UINT64_TYPE__);
SCALAR(f32, float);
SCALAR(f64, double);
SCALAR(pointer, void *);

/* Indices wrap, and an address may lie anywhere until it is used. */

#define ADD(a, b) ((i64)((u64)(a) + (u64)(b)))
#define SUB(a, b) ((i64)((u64)(a) - (u64)(b)))
#define MUL(a, b) ((i64)((u64)(a) * (u64)(b)))
#define SHL(a, b) ((i64)((u64)(a) << (b)))
#define SHR(a, b) ((i64)(a) >> (b))
#define AT(T, p, n) ((T *)((u64)(p) + (u64)(n) * sizeof(T)))

#define LOAD(T, p) (*(const T##_in_memory *)(p))
#define STORE(T, p, x) (*(T##_in_memory *)(p) = (x))
#define ALIGNED(bytes) _Alignas(bytes)
#define PREFETCH(p, level) __builtin_prefetch(p, 0, 4 - (level))
#ifdef __x86_64__
#define FENCE() __asm__ volatile("sfence" ::: "memory")
#else
#define FENCE() __atomic_thread_fence(__ATOMIC_RELEASE)
#endif

#define BITCAST(To, From, x) (((union { From from; To to; }){x}).to)
#define SPLAT(T, x) ((T##_lane)(x) - (T){0})
#define SHUFFLE __builtin_shufflevector

/* Floats. One that an integer type cannot hold becomes what x86 makes of it. */

#define INF __builtin_inf()
#define abs_f32 __builtin_fabsf
#define abs_f64 __builtin_fabs
#define sqrt_f32 __builtin_sqrtf
#define sqrt_f64 __builtin_sqrt
#define fma_f32 __builtin_fmaf
#define fma_f64 __builtin_fma
#define floor_f32 __builtin_floorf
#define floor_f64 __builtin_floor
#define ceil_f32 __builtin_ceilf
#define ceil_f64 __builtin_ceil
#define trunc_f32 __builtin_truncf
#define trunc_f64 __builtin_trunc
#define round_f32 __builtin_rintf
#define round_f64 __builtin_rint

#define TRUNCATE(T, x) T##_from_float(x)
HELPER i32 i32_from_float(f64 x) { return abs_f64(x) < 0x1p31 ? (i32)x : -__INT32_MAX__ - 1; }
HELPER i64 i64_from_float(f64 x) { return abs_f64(x) < 0x1p63 ? (i64)x : -__INT64_MAX__ - 1; }
HELPER u32 u32_from_float(f64 x) { return (u32)i64_from_float(x); }
HELPER u64 u64_from_float(f64 x) { return x >= 0x1p63 && x < 0x1p64 ? (u64)x : (u64)i64_from_float(x); }
