/* What printed kernels build on. Each rounding is deliberate, so compile with --fmad=false. */

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

template <typename T, int N> struct __align__(N * sizeof(T)) vector {
    T lane[N];
};

#define HELPER static __device__ __forceinline__
#define ALIGNED(bytes) __align__(bytes)

/* Integers wrap. */
#define ADD(a, b) ((i64)((u64)(a) + (u64)(b)))
#define SUB(a, b) ((i64)((u64)(a) - (u64)(b)))
#define MUL(a, b) ((i64)((u64)(a) * (u64)(b)))
#define SHL(a, b) ((i64)((u64)(a) << (b)))
#define SHR(a, b) ((i64)(a) >> (b))
#define ADD32(a, b) ((i32)((u32)(a) + (u32)(b)))
#define SUB32(a, b) ((i32)((u32)(a) - (u32)(b)))
#define MUL32(a, b) ((i32)((u32)(a) * (u32)(b)))
#define SHL32(a, b) ((i32)((u32)(a) << (b)))

#define BITCAST(To, From, x) ((To)From##_bits(x))
#define f32_bits __float_as_uint
#define f64_bits __double_as_longlong
#define u32_bits __uint_as_float
#define i32_bits __int_as_float
#define u64_bits(x) __longlong_as_double((i64)(x))
#define i64_bits __longlong_as_double

#define INF __int_as_float(0x7f800000)
#define abs_f32 fabsf
#define abs_f64 fabs
#define sqrt_f32 sqrtf
#define sqrt_f64 sqrt
#define fma_f32 fmaf
#define fma_f64 fma
#define floor_f32 floorf
#define floor_f64 floor
#define ceil_f32 ceilf
#define ceil_f64 ceil
#define trunc_f32 truncf
#define trunc_f64 trunc
#define round_f32 rintf
#define round_f64 rint

/* A GPU's conversion saturates. A negative float wraps into an unsigned type, as on a CPU. */
#define TRUNCATE(T, x) T##_from_float(x)
#define i32_from_float(x) ((i32)(x))
#define i64_from_float(x) ((i64)(x))
#define u32_from_float(x) ((u32)(i64)(x))
HELPER u64 u64_from_float(f64 x) { return x < 0 ? (u64)(i64)x : (u64)x; }

HELPER f32 from_half(u16 bits) {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

HELPER u16 to_half(f32 x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

/* The first thread to fail fills in a zimt_error. */
HELPER void fail(i64 *error, i64 status, i64 first, i64 second) {
    if (atomicCAS((u64 *)error, 0ull, (u64)status) == 0) error[1] = first, error[2] = second;
}
