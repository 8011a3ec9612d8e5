// CUDA's built-ins for the host compiler. It is parsed for every program, so it is kept small.
#pragma once

#include "abi.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#define threadIdx stand_in_place.thread
#define blockIdx stand_in_place.block
#define blockDim stand_in_place.block_size
#define gridDim stand_in_place.grid_size

typedef unsigned long size_t;
constexpr int warpSize = 32;

// The linker defines these.
extern "C" {
extern const char __ehdr_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));
extern stand_in::SharedArray __start_shared_arrays[] __attribute__((weak, visibility("hidden")));
extern stand_in::SharedArray __stop_shared_arrays[] __attribute__((weak, visibility("hidden")));
}

#define STAND_IN_INLINE static inline __attribute__((always_inline))
#define STAND_IN_LINE int line = __builtin_LINE()

STAND_IN_INLINE void __syncthreads(STAND_IN_LINE) { stand_in_sync_threads(line); }
STAND_IN_INLINE void __syncwarp(unsigned mask = ~0u, STAND_IN_LINE) { stand_in_sync_warp(mask, line); }
STAND_IN_INLINE unsigned __ballot_sync(unsigned mask, int vote, STAND_IN_LINE) {
    return stand_in_ballot(mask, vote, line);
}
STAND_IN_INLINE int __any_sync(unsigned mask, int vote, STAND_IN_LINE) { return stand_in_ballot(mask, vote, line) > 0; }
STAND_IN_INLINE int __all_sync(unsigned mask, int vote, STAND_IN_LINE) { return !stand_in_ballot(mask, !vote, line); }
STAND_IN_INLINE void __threadfence() {}
STAND_IN_INLINE void __trap() { stand_in_trap(); }
STAND_IN_INLINE size_t __cvta_generic_to_shared(const void *address) { return stand_in_shared_offset(address); }

// Unary plus promotes narrow integers, as CUDA's overloads do.
#define STAND_IN_SHUFFLE(name, kind)                                                                          \
    template <class T>                                                                                        \
    static auto name(unsigned mask, T value, int lane, int width = 32, STAND_IN_LINE) {                       \
        union {                                                                                               \
            unsigned long long bits;                                                                          \
            decltype(+value) typed;                                                                           \
        } word = {0};                                                                                         \
        word.typed = value;                                                                                   \
        word.bits = stand_in_shuffle(stand_in::Shuffle::kind, mask, word.bits, lane, width, line);            \
        return word.typed;                                                                                    \
    }
STAND_IN_SHUFFLE(__shfl_sync, index)
STAND_IN_SHUFFLE(__shfl_xor_sync, butterfly)
STAND_IN_SHUFFLE(__shfl_up_sync, up)
STAND_IN_SHUFFLE(__shfl_down_sync, down)

// Threads switch only where they wait, so plain accesses are atomic.
#define STAND_IN_ATOMIC(name, T, updated, ...)       \
    static inline T name(T *address, __VA_ARGS__) {  \
        T old = *address;                            \
        *address = updated;                          \
        return old;                                  \
    }
#define STAND_IN_ADD(T) STAND_IN_ATOMIC(atomicAdd, T, old + value, T value)
#define STAND_IN_CAS(T) STAND_IN_ATOMIC(atomicCAS, T, old == expected ? value : old, T expected, T value)
#define STAND_IN_EXTREMES(T)                                            \
    STAND_IN_ATOMIC(atomicMax, T, old > value ? old : value, T value)   \
    STAND_IN_ATOMIC(atomicMin, T, old < value ? old : value, T value)
STAND_IN_ADD(int) STAND_IN_ADD(unsigned) STAND_IN_ADD(unsigned long long) STAND_IN_ADD(float) STAND_IN_ADD(double)
STAND_IN_CAS(int) STAND_IN_CAS(unsigned) STAND_IN_CAS(unsigned long long) STAND_IN_CAS(unsigned short)
STAND_IN_EXTREMES(int) STAND_IN_EXTREMES(unsigned) STAND_IN_EXTREMES(long long) STAND_IN_EXTREMES(unsigned long long)

#define STAND_IN_BIT_CAST(name, From, To) STAND_IN_INLINE To name(From value) { return __builtin_bit_cast(To, value); }
STAND_IN_BIT_CAST(__float_as_uint, float, unsigned)
STAND_IN_BIT_CAST(__uint_as_float, unsigned, float)
STAND_IN_BIT_CAST(__float_as_int, float, int)
STAND_IN_BIT_CAST(__int_as_float, int, float)
STAND_IN_BIT_CAST(__double_as_longlong, double, long long)
STAND_IN_BIT_CAST(__longlong_as_double, long long, double)

STAND_IN_INLINE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
STAND_IN_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

#define STAND_IN_MATH(name)                                                    \
    STAND_IN_INLINE double name(double x) { return __builtin_##name(x); }      \
    STAND_IN_INLINE float name(float x) { return __builtin_##name##f(x); }     \
    STAND_IN_INLINE float name##f(float x) { return __builtin_##name##f(x); }
STAND_IN_MATH(sqrt) STAND_IN_MATH(fabs) STAND_IN_MATH(floor) STAND_IN_MATH(ceil) STAND_IN_MATH(trunc)
STAND_IN_MATH(rint)
STAND_IN_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
STAND_IN_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
STAND_IN_INLINE float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
