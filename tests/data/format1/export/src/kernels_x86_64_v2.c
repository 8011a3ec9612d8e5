/* Kernels that zimt made for x86-64-v2. */

#define FEATURES "sse3,ssse3,sse4.1,sse4.2,popcnt"
#define VECTOR_BITS 128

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

VECTOR(f32x4, f32, 4);
VECTOR(f32x2, f32, 2);
VECTOR(f64x2, f64, 2);
VECTOR(u32x4, u32, 4);

HELPER void stream_f32x4(f32 *p, f32x4 a) {
#if ADDRESSES_ARE_CHECKED
    STORE(f32x4, p, a);
#else
    __asm__ volatile("movntps %[a], (%[p])" :  : [p] "r"(p), [a] "x"(a) : "memory");
#endif
}

HELPER f64x2 f64x2_from_f32x2(f32x2 a) {
    f64x2 r;
    __asm__("cvtps2pd %[a], %[r]" : [r] "=x"(r) : [a] "x"(BITCAST(f64, f32x2, a)));
    return r;
}

HELPER f32x4 max_f32x4(f32x4 a, f32x4 b) {
    f32x4 r;
    __asm__("maxps %[b], %[r]" : [r] "=x"(r) : [a] "0"(a), [b] "x"(b));
    return r;
}

HELPER f32x4 min_f32x4(f32x4 a, f32x4 b) {
    f32x4 r;
    __asm__("minps %[b], %[r]" : [r] "=x"(r) : [a] "0"(a), [b] "x"(b));
    return r;
}

HELPER f32x2 f32x2_from_f64x2(f64x2 a) {
    f64 r;
    __asm__("cvtpd2ps %[a], %[r]" : [r] "=x"(r) : [a] "x"(a));
    return BITCAST(f32x2, f64, r);
}

HOST void stored_entry_x86_64_v2(i64 *p0);
static KERNEL void map0(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5);
static KERNEL void map1(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5);
static KERNEL void matmul2(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5);
static KERNEL void multiply_f32(f32 *p0, i64 v1, f32 *p2, i64 v3, i64 v4, i64 v5, i64 v6, i64 v7, u8 *p8, i64 v9, f32 *p10, i64 v11, i64 v12);
static KERNEL void reduce3(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5);

HOST void stored_entry_x86_64_v2(i64 *p0) {
    i64 local1[6];
    i64 local2[6];
    i64 local3[8];
    i64 local4[6];
    i64 local5[5];
    i64 local6[6];
    i64 local7[5];
    i64 local8[6];
    i64 local9[2];
    i64 local10[1];
    i64 *p11 = (i64 *)LOAD(pointer, p0);
    i64 *p12 = (i64 *)LOAD(pointer, p11);
    i64 *p13 = (i64 *)LOAD(pointer, p0);
    i64 *p14 = (i64 *)LOAD(pointer, AT(i64, p13, 1));
    i64 v15 = LOAD(i64, p14);
    i64 *p16 = (i64 *)LOAD(pointer, p0);
    f32 *p17 = (f32 *)LOAD(pointer, AT(i64, p16, 6));
    i64 *p18 = (i64 *)LOAD(pointer, p0);
    i64 *p19 = (i64 *)LOAD(pointer, AT(i64, p18, 7));
    i64 v20 = LOAD(i64, p19);
    i64 *p21 = AT(i64, p0, 13);
    i64 *p22 = (i64 *)LOAD(pointer, p21);
    i64 v23 = LOAD(i64, p22);
    i64 v24 = (v23 < 0) ? v20 : v23;
    i64 v25 = LOAD(i64, AT(i64, p19, 1));
    if (8 < v15) {
        i64 *p26 = (i64 *)LOAD(pointer, AT(i64, p0, 7));
        ((void (*)(i64 *, i64, i64, i64))p26)(p0, 64, v15, 8);
        return;
    }
    if (v25 != 16) {
        i64 *p27 = (i64 *)LOAD(pointer, AT(i64, p0, 7));
        ((void (*)(i64 *, i64, i64, i64))p27)(p0, 65, v25, 16);
        return;
    }
    i64 v28 = ADD(v24, v15);
    STORE(i64, local10, v28);
    i64 *p29 = AT(i64, p0, 6);
    i64 *p30 = (i64 *)LOAD(pointer, p29);
    u8 *p31 = ((u8 * (*)(i64 *, i64, i64 *))p30)(p0, 0, local10);
    i64 *p32 = (i64 *)LOAD(pointer, p21);
    STORE(i64, AT(i64, p32, 2), v28);
    i64 *p33 = (i64 *)LOAD(pointer, p21);
    i64 v34 = LOAD(i64, AT(i64, p33, 1));
    bool v35 = v28 <= v34;
    i64 *p36 = (i64 *)LOAD(pointer, p21);
    i64 v37 = LOAD(i64, p36);
    i64 v38 = v35 ? v20 : ((v37 < 0) ? v28 : MUL(v28, 2));
    i64 v39 = v35 ? 0 : v24;
    f32 *p40;
    if (v35) {
        p40 = p17;
    } else {
        STORE(i64, local9, v38);
        STORE(i64, AT(i64, local9, 1), 16);
        i64 *p41 = (i64 *)LOAD(pointer, p29);
        u8 *p42 = ((u8 * (*)(i64 *, i64, i64 *))p41)(p0, 1, local9);
        p40 = (f32 *)p42;
    }
    i64 v43 = MUL(v15, 64);
    i64 v44 = MUL((i64)((u64)ADD((0 < v43) ? v43 : 0, 63) / 64ull), 64);
    i64 v45 = (4.611686018427388e+18 <= (0.0 + (64.0 * (f64)v15))) ? 4611686018427387904 : v44;
    i64 *p46 = (i64 *)LOAD(pointer, AT(i64, p0, 4));
    u8 *p47 = ((u8 * (*)(i64 *, i64))p46)(p0, v45);
    f32 *p48 = (f32 *)p47;
    i64 *p49 = AT(i64, p0, 1);
    i64 *p50 = (i64 *)LOAD(pointer, p49);
    f32 *p51 = (f32 *)LOAD(pointer, p50);
    u8 *p52 = (u8 *)map0;
    STORE(pointer, local8, p52);
    STORE(i64, AT(i64, local8, 1), v15);
    STORE(i64, AT(i64, local8, 2), 16);
    STORE(i64, AT(i64, local8, 3), 64);
    STORE(i64, AT(i64, local8, 4), 21845);
    STORE(i64, AT(i64, local8, 5), 0);
    STORE(pointer, local7, p0);
    STORE(pointer, AT(i64, local7, 1), p12);
    STORE(pointer, AT(i64, local7, 2), p51);
    STORE(pointer, AT(i64, local7, 3), p48);
    STORE(i64, AT(i64, local7, 4), v15);
    i64 *p53 = AT(i64, p0, 3);
    i64 *p54 = (i64 *)LOAD(pointer, p53);
    ((void (*)(i64 *, i64 *, i64 *))p54)(p0, local8, local7);
    u8 *p55 = (u8 *)map1;
    STORE(pointer, local6, p55);
    STORE(i64, AT(i64, local6, 1), 1);
    STORE(i64, AT(i64, local6, 2), MUL(v39, 16));
    STORE(i64, AT(i64, local6, 3), 64);
    STORE(i64, AT(i64, local6, 4), 21845);
    STORE(i64, AT(i64, local6, 5), 0);
    STORE(pointer, local5, p0);
    STORE(pointer, AT(i64, local5, 1), p17);
    STORE(pointer, AT(i64, local5, 2), p40);
    STORE(i64, AT(i64, local5, 3), v39);
    STORE(i64, AT(i64, local5, 4), (i64)(50331648 <= MUL(v39, 128)));
    i64 *p56 = (i64 *)LOAD(pointer, p53);
    ((void (*)(i64 *, i64 *, i64 *))p56)(p0, local6, local5);
    i64 *p57 = (i64 *)LOAD(pointer, p49);
    f32 *p58 = (f32 *)LOAD(pointer, AT(i64, p57, 1));
    i64 v59 = LOAD(i64, AT(i64, p0, 2));
    i64 v60 = (i64)((u64)ADD(v59, 1) / 2ull);
    i64 v61 = (i64)((u64)ADD(v15, SUB(v60, 1)) / (u64)v60);
    i64 v62 = (v61 < 12) ? 12 : v61;
    i64 v63 = (v62 < 120) ? v62 : 120;
    i64 v64 = (v15 < 1) ? 1 : v15;
    i64 v65 = (i64)((u64)ADD(v64, SUB(v63, 1)) / (u64)v63);
    u64 v66 = (u64)ADD((i64)((u64)ADD(v64, SUB(v65, 1)) / (u64)v65), 1);
    i64 v67 = MUL((i64)(v66 / 2ull), 2);
    i64 v68 = MUL(MUL(ADD(v67, 4), 24), 8);
    i64 v69 = (i64)((u64)ADD(v15, SUB(v67, 1)) / (u64)v67);
    u8 *p70 = (u8 *)matmul2;
    STORE(pointer, local4, p70);
    STORE(i64, AT(i64, local4, 1), v69);
    STORE(i64, AT(i64, local4, 2), 2);
    STORE(i64, AT(i64, local4, 3), 1);
    STORE(i64, AT(i64, local4, 4), (i64)((u64)ADD(SUB(v68, 1), 262144) / (u64)v68));
    STORE(i64, AT(i64, local4, 5), 448);
    STORE(pointer, local3, p0);
    STORE(pointer, AT(i64, local3, 1), p48);
    STORE(pointer, AT(i64, local3, 2), p58);
    STORE(pointer, AT(i64, local3, 3), p40);
    STORE(i64, AT(i64, local3, 4), v24);
    STORE(i64, AT(i64, local3, 5), v15);
    STORE(i64, AT(i64, local3, 6), v67);
    STORE(i64, AT(i64, local3, 7), v69);
    i64 *p71 = (i64 *)LOAD(pointer, p53);
    ((void (*)(i64 *, i64 *, i64 *))p71)(p0, local4, local3);
    u8 *p72 = (u8 *)reduce3;
    STORE(pointer, local2, p72);
    STORE(i64, AT(i64, local2, 1), v28);
    STORE(i64, AT(i64, local2, 2), 1);
    STORE(i64, AT(i64, local2, 3), 1);
    STORE(i64, AT(i64, local2, 4), 820);
    STORE(i64, AT(i64, local2, 5), 0);
    STORE(pointer, local1, p0);
    STORE(pointer, AT(i64, local1, 1), p40);
    STORE(pointer, AT(i64, local1, 2), (f32 *)p31);
    STORE(i64, AT(i64, local1, 3), v24);
    STORE(i64, AT(i64, local1, 4), v15);
    STORE(i64, AT(i64, local1, 5), (i64)(50331648 <= ADD(MUL(v24, 64), v43)));
    i64 *p73 = (i64 *)LOAD(pointer, p53);
    ((void (*)(i64 *, i64 *, i64 *))p73)(p0, local2, local1);
    i64 *p74 = (i64 *)LOAD(pointer, AT(i64, p0, 5));
    ((void (*)(i64 *, u8 *))p74)(p0, p47);
}

/* Computes getitem */
static KERNEL void map0(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5) {
    (void)p1;
    f32 *p6 = (f32 *)LOAD(pointer, AT(i64, p0, 3));
    f32 *p7 = (f32 *)LOAD(pointer, AT(i64, p0, 2));
    i64 *p8 = (i64 *)LOAD(pointer, AT(i64, p0, 1));
    i64 *p9 = (i64 *)LOAD(pointer, AT(i64, p0, 0));
    for (i64 k10 = v2; k10 < v3; k10++) {
        i64 v11 = LOAD(i64, AT(i64, p8, k10));
        i64 v12 = (v11 < 0) ? ADD(v11, 10) : v11;
        bool v13 = 10ull <= (u64)v12;
        if (v13) {
            i64 *p14 = (i64 *)LOAD(pointer, AT(i64, p9, 7));
            ((void (*)(i64 *, i64, i64, i64))p14)(p9, 66, v13 ? v11 : 0, 10);
        }
        f32 *p15 = AT(f32, p7, MUL(v13 ? 0 : v12, 16));
        f32 *p16 = AT(f32, p6, MUL(k10, 16));
        for (i64 k17 = v4; k17 < v5; k17 += 8) {
            f32 *p18 = AT(f32, p15, k17);
            f32x4 v19 = LOAD(f32x4, p18);
            f32x4 v20 = LOAD(f32x4, AT(f32, p18, 4));
            f32 *p21 = AT(f32, p16, k17);
            STORE(f32x4, p21, v19);
            STORE(f32x4, AT(f32, p21, 4), v20);
        }
    }
}

/* Computes concatenate */
static KERNEL void map1(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5) {
    (void)p1;
    (void)v2;
    (void)v3;
    i64 v6 = LOAD(i64, AT(i64, p0, 4));
    f32 *p7 = (f32 *)LOAD(pointer, AT(i64, p0, 2));
    f32 *p8 = (f32 *)LOAD(pointer, AT(i64, p0, 1));
    bool v9 = v6 != 0;
    bool v10 = v9 && (((0 | (i64)AT(f32, p7, v4)) & 63) == 0);
    for (i64 k11 = v4; k11 < v5; k11 += 8) {
        f32 *p12 = AT(f32, p8, k11);
        PREFETCH(AT(u8, (u8 *)p12, 3072), 1);
        f32x4 v13 = LOAD(f32x4, p12);
        f32x4 v14 = LOAD(f32x4, AT(f32, p12, 4));
        f32 *p15 = AT(f32, p7, k11);
        if (v10) {
            stream_f32x4(p15, v13);
            stream_f32x4(AT(f32, p15, 4), v14);
        } else {
            STORE(f32x4, p15, v13);
            STORE(f32x4, AT(f32, p15, 4), v14);
        }
    }
    if (v9) {
        FENCE();
    }
}

/* Computes matmul, concatenate, tanh */
static KERNEL void matmul2(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5) {
    i64 v6 = LOAD(i64, AT(i64, p0, 7));
    i64 v7 = LOAD(i64, AT(i64, p0, 6));
    i64 v8 = LOAD(i64, AT(i64, p0, 5));
    i64 v9 = LOAD(i64, AT(i64, p0, 4));
    f32 *p10 = (f32 *)LOAD(pointer, AT(i64, p0, 3));
    f32 *p11 = (f32 *)LOAD(pointer, AT(i64, p0, 2));
    f32 *p12 = (f32 *)LOAD(pointer, AT(i64, p0, 1));
    u64 v13 = (u64)((v6 < 1) ? 1 : v6);
    f32 *p14 = (f32 *)p1;
    for (i64 k15 = v2; k15 < v3; k15++) {
        i64 v16 = MUL(SUB(k15, MUL((i64)((u64)k15 / v13), v6)), v7);
        i64 v17 = ADD(v16, v7);
        i64 v18 = (v8 < v17) ? v8 : v17;
        i64 v19 = SUB(v18, 2);
        i64 v20 = ADD(v16, 1);
        i64 v21 = (v19 < v20) ? v20 : v19;
        i64 v22 = (i64)((u64)ADD(SUB(v18, v16), 5) / 6ull);
        i64 v23 = (v22 < 1) ? 1 : v22;
        i64 v24 = (i64)((u64)ADD(SUB(v23, 1), 32) / (u64)v23);
        i64 v25 = (128 < v24) ? 128 : v24;
        for (i64 k26 = v4; k26 < v5; k26++) {
            i64 v27 = MUL(k26, 8);
            i64 v28 = ADD(v27, 8);
            i64 v29 = (16 < v28) ? 16 : v28;
            for (i64 k30 = 0; k30 < 16; k30 += 16) {
                i64 v31 = ADD(k30, 16);
                i64 v32 = (16 < v31) ? 16 : v31;
                f32 *p33 = AT(f32, p12, k30);
                f32 *p34 = AT(f32, p11, MUL(k30, 8));
                i64 v35 = SUB(v32, k30);
                i64 v36 = (i64)(0 < k30);
                bool v37 = 16 <= v32;
                for (i64 k38 = v16; k38 < v21; k38 += 12) {
                    i64 v39 = ADD(k38, 12);
                    i64 v40 = (v18 <= ADD(v39, 2)) ? v18 : v39;
                    f32 *p41 = AT(f32, p33, MUL(k38, 16));
                    i64 v42 = SUB(v40, k38);
                    i64 v43 = MUL(v35, ADD(MUL((i64)((u64)SUB(k38, v16) / 6ull), v25), 32));
                    for (i64 k44 = v27; k44 < v29; k44 += 8) {
                        f32 *p45 = AT(f32, AT(f32, p34, MUL((i64)((u64)k44 / 8ull), 120)), k44);
                        i64 v46 = ADD(k44, 8);
                        multiply_f32(p45, 8, AT(f32, p14, SUB(k44, v27)), 8, v42, v35, SUB((v29 < v46) ? v29 : v46, k44), v36, AT(u8, (u8 *)p45, v43), v25, p41, 16, 1);
                    }
                    if (v37) {
                        f32x2 v47 = SHUFFLE(SPLAT(f32x4, -0.3465736f), SPLAT(f32x4, -0.3465736f), 0, 1);
                        f32x2 v48 = SHUFFLE(SPLAT(f32x4, -0.3465736f), SPLAT(f32x4, -0.3465736f), 2, 3);
                        f64x2 v49 = f64x2_from_f32x2(v47);
                        f64x2 v50 = f64x2_from_f32x2(v48);
                        f32 *p51 = AT(f32, p10, MUL(v9, 16));
                        for (i64 k52 = k38; k52 < v40; k52++) {
                            f32 *p53 = AT(f32, p14, SUB(MUL(SUB(k52, k38), 8), v27));
                            f32 *p54 = AT(f32, p51, MUL(k52, 16));
                            for (i64 k55 = v27; k55 < v29; k55 += 8) {
                                f32 *p56 = AT(f32, p53, k55);
                                f32x4 v57 = LOAD(f32x4, p56);
                                f32x4 v58 = LOAD(f32x4, AT(f32, p56, 4));
                                f32x4 v59 = min_f32x4(SPLAT(f32x4, 20.0f), max_f32x4(SPLAT(f32x4, -20.0f), v57));
                                f32x4 v60 = min_f32x4(SPLAT(f32x4, 20.0f), max_f32x4(SPLAT(f32x4, -20.0f), v58));
                                f32x4 v61 = (v59 * SPLAT(f32x4, 2.88539f)) + SPLAT(f32x4, 1.2583039e+07f);
                                f32x4 v62 = (v60 * SPLAT(f32x4, 2.88539f)) + SPLAT(f32x4, 1.2583039e+07f);
                                f32x4 v63 = v61 - SPLAT(f32x4, 1.2583039e+07f);
                                f32x4 v64 = v62 - SPLAT(f32x4, 1.2583039e+07f);
                                f64x2 v65 = (f64x2_from_f32x2(SHUFFLE(v63, v63, 0, 1)) * v49) + f64x2_from_f32x2(SHUFFLE(v59, v59, 0, 1));
                                f64x2 v66 = (f64x2_from_f32x2(SHUFFLE(v63, v63, 2, 3)) * v50) + f64x2_from_f32x2(SHUFFLE(v59, v59, 2, 3));
                                f64x2 v67 = (f64x2_from_f32x2(SHUFFLE(v64, v64, 0, 1)) * v49) + f64x2_from_f32x2(SHUFFLE(v60, v60, 0, 1));
                                f64x2 v68 = (f64x2_from_f32x2(SHUFFLE(v64, v64, 2, 3)) * v50) + f64x2_from_f32x2(SHUFFLE(v60, v60, 2, 3));
                                f32x4 v69 = SHUFFLE(f32x2_from_f64x2(v65), f32x2_from_f64x2(v66), 0, 1, 2, 3);
                                f32x4 v70 = SHUFFLE(f32x2_from_f64x2(v67), f32x2_from_f64x2(v68), 0, 1, 2, 3);
                                f32x4 v71 = v69 * v69;
                                f32x4 v72 = v70 * v70;
                                f32x4 v73 = (SPLAT(f32x4, 0.13110282f) * v71) + SPLAT(f32x4, -0.33331266f);
                                f32x4 v74 = (SPLAT(f32x4, 0.13110282f) * v72) + SPLAT(f32x4, -0.33331266f);
                                f32x4 v75 = v69 * ((v73 * v71) + SPLAT(f32x4, 1.0f));
                                f32x4 v76 = v70 * ((v74 * v72) + SPLAT(f32x4, 1.0f));
                                f32x4 v77 = (f32x4)((u32x4)v61 << SPLAT(u32x4, 23u));
                                f32x4 v78 = (f32x4)((u32x4)v62 << SPLAT(u32x4, 23u));
                                f32x4 v79 = v77 + SPLAT(f32x4, 1.0f);
                                f32x4 v80 = v78 + SPLAT(f32x4, 1.0f);
                                f32x4 v81 = -(SPLAT(f32x4, 1.0f) - v77);
                                f32x4 v82 = -(SPLAT(f32x4, 1.0f) - v78);
                                f32 *p83 = AT(f32, p54, k55);
                                STORE(f32x4, p83, ((v75 * v79) + v81) / ((v75 * v81) + v79));
                                STORE(f32x4, AT(f32, p83, 4), ((v76 * v80) + v82) / ((v76 * v82) + v80));
                            }
                        }
                    }
                }
            }
        }
    }
}

static KERNEL void multiply_f32(f32 *p0, i64 v1, f32 *p2, i64 v3, i64 v4, i64 v5, i64 v6, i64 v7, u8 *p8, i64 v9, f32 *p10, i64 v11, i64 v12) {
    bool v13 = v7 != 0;
    if (4 < v6) {
        i64 v14 = SUB(SUB(v4, 5), ((v4 % 6) == 2) ? 6 : 0);
        i64 v15 = 0;
        u8 *p16 = p8;
        for (i64 k17 = 0; k17 < v14; k17 += 6) {
            i64 v18 = ADD(k17, 1);
            i64 v19 = ADD(k17, 2);
            i64 v20 = ADD(k17, 3);
            i64 v21 = ADD(k17, 4);
            i64 v22 = ADD(k17, 5);
            f32 *p23 = AT(f32, p10, MUL(k17, v11));
            f32 *p24 = AT(f32, p10, MUL(v18, v11));
            f32 *p25 = AT(f32, p10, MUL(v19, v11));
            f32 *p26 = AT(f32, p10, MUL(v20, v11));
            f32 *p27 = AT(f32, p10, MUL(v21, v11));
            f32 *p28 = AT(f32, p10, MUL(v22, v11));
            f32x4 v29 = SPLAT(f32x4, 0.0f);
            f32x4 v30 = SPLAT(f32x4, 0.0f);
            f32x4 v31 = SPLAT(f32x4, 0.0f);
            f32x4 v32 = SPLAT(f32x4, 0.0f);
            f32x4 v33 = SPLAT(f32x4, 0.0f);
            f32x4 v34 = SPLAT(f32x4, 0.0f);
            f32x4 v35 = SPLAT(f32x4, 0.0f);
            f32x4 v36 = SPLAT(f32x4, 0.0f);
            f32x4 v37 = SPLAT(f32x4, 0.0f);
            f32x4 v38 = SPLAT(f32x4, 0.0f);
            f32x4 v39 = SPLAT(f32x4, 0.0f);
            f32x4 v40 = SPLAT(f32x4, 0.0f);
            f32 *p41 = p0;
            u8 *p42 = p16;
            i64 v43 = 0;
            for (i64 k44 = 0; k44 < v5; k44++) {
                f32x4 v45 = LOAD(f32x4, p41);
                f32x4 v46 = LOAD(f32x4, AT(f32, p41, 4));
                f32 v47 = LOAD(f32, AT(f32, p23, v43));
                f32x4 v48 = SPLAT(f32x4, v47);
                v29 = (v45 * v48) + v29;
                v30 = (v46 * v48) + v30;
                f32 v49 = LOAD(f32, AT(f32, p24, v43));
                f32x4 v50 = SPLAT(f32x4, v49);
                v31 = (v45 * v50) + v31;
                v32 = (v46 * v50) + v32;
                f32 v51 = LOAD(f32, AT(f32, p25, v43));
                f32x4 v52 = SPLAT(f32x4, v51);
                v33 = (v45 * v52) + v33;
                v34 = (v46 * v52) + v34;
                f32 v53 = LOAD(f32, AT(f32, p26, v43));
                f32x4 v54 = SPLAT(f32x4, v53);
                v35 = (v45 * v54) + v35;
                v36 = (v46 * v54) + v36;
                f32 v55 = LOAD(f32, AT(f32, p27, v43));
                f32x4 v56 = SPLAT(f32x4, v55);
                v37 = (v45 * v56) + v37;
                v38 = (v46 * v56) + v38;
                f32 v57 = LOAD(f32, AT(f32, p28, v43));
                f32x4 v58 = SPLAT(f32x4, v57);
                v39 = (v45 * v58) + v39;
                v40 = (v46 * v58) + v40;
                PREFETCH(p42, 2);
                PREFETCH(AT(u8, p42, 64), 2);
                p41 = AT(f32, p41, v1);
                p42 = AT(u8, p42, v9);
                v43 = ADD(v43, v12);
            }
            f32 *p59 = AT(f32, p2, MUL(k17, v3));
            f32 *p60 = AT(f32, p59, 4);
            f32 *p61 = AT(f32, p2, MUL(v18, v3));
            f32 *p62 = AT(f32, p61, 4);
            f32 *p63 = AT(f32, p2, MUL(v19, v3));
            f32 *p64 = AT(f32, p63, 4);
            f32 *p65 = AT(f32, p2, MUL(v20, v3));
            f32 *p66 = AT(f32, p65, 4);
            f32 *p67 = AT(f32, p2, MUL(v21, v3));
            f32 *p68 = AT(f32, p67, 4);
            f32 *p69 = AT(f32, p2, MUL(v22, v3));
            f32 *p70 = AT(f32, p69, 4);
            f32x4 v71 = v29;
            f32x4 v72 = v30;
            f32x4 v73 = v31;
            f32x4 v74 = v32;
            f32x4 v75 = v33;
            f32x4 v76 = v34;
            f32x4 v77 = v35;
            f32x4 v78 = v36;
            f32x4 v79 = v37;
            f32x4 v80 = v38;
            f32x4 v81 = v39;
            f32x4 v82 = v40;
            if (v13) {
                f32x4 v83 = LOAD(f32x4, p59);
                f32x4 v84 = LOAD(f32x4, p60);
                f32x4 v85 = LOAD(f32x4, p61);
                f32x4 v86 = LOAD(f32x4, p62);
                f32x4 v87 = LOAD(f32x4, p63);
                f32x4 v88 = LOAD(f32x4, p64);
                f32x4 v89 = LOAD(f32x4, p65);
                f32x4 v90 = LOAD(f32x4, p66);
                f32x4 v91 = LOAD(f32x4, p67);
                f32x4 v92 = LOAD(f32x4, p68);
                f32x4 v93 = LOAD(f32x4, p69);
                f32x4 v94 = LOAD(f32x4, p70);
                v71 = v29 + v83;
                v72 = v30 + v84;
                v73 = v31 + v85;
                v74 = v32 + v86;
                v75 = v33 + v87;
                v76 = v34 + v88;
                v77 = v35 + v89;
                v78 = v36 + v90;
                v79 = v37 + v91;
                v80 = v38 + v92;
                v81 = v39 + v93;
                v82 = v40 + v94;
            }
            STORE(f32x4, p59, v71);
            STORE(f32x4, p60, v72);
            STORE(f32x4, p61, v73);
            STORE(f32x4, p62, v74);
            STORE(f32x4, p63, v75);
            STORE(f32x4, p64, v76);
            STORE(f32x4, p65, v77);
            STORE(f32x4, p66, v78);
            STORE(f32x4, p67, v79);
            STORE(f32x4, p68, v80);
            STORE(f32x4, p69, v81);
            STORE(f32x4, p70, v82);
            v15 = ADD(k17, 6);
            p16 = p42;
        }
        i64 v95 = SUB(v4, 3);
        i64 v96 = v15;
        u8 *p97 = p16;
        for (i64 k98 = v15; k98 < v95; k98 += 4) {
            i64 v99 = ADD(k98, 1);
            i64 v100 = ADD(k98, 2);
            i64 v101 = ADD(k98, 3);
            f32 *p102 = AT(f32, p10, MUL(k98, v11));
            f32 *p103 = AT(f32, p10, MUL(v99, v11));
            f32 *p104 = AT(f32, p10, MUL(v100, v11));
            f32 *p105 = AT(f32, p10, MUL(v101, v11));
            f32x4 v106 = SPLAT(f32x4, 0.0f);
            f32x4 v107 = SPLAT(f32x4, 0.0f);
            f32x4 v108 = SPLAT(f32x4, 0.0f);
            f32x4 v109 = SPLAT(f32x4, 0.0f);
            f32x4 v110 = SPLAT(f32x4, 0.0f);
            f32x4 v111 = SPLAT(f32x4, 0.0f);
            f32x4 v112 = SPLAT(f32x4, 0.0f);
            f32x4 v113 = SPLAT(f32x4, 0.0f);
            f32 *p114 = p0;
            u8 *p115 = p97;
            i64 v116 = 0;
            for (i64 k117 = 0; k117 < v5; k117++) {
                f32x4 v118 = LOAD(f32x4, p114);
                f32x4 v119 = LOAD(f32x4, AT(f32, p114, 4));
                f32 v120 = LOAD(f32, AT(f32, p102, v116));
                f32x4 v121 = SPLAT(f32x4, v120);
                v106 = (v118 * v121) + v106;
                v107 = (v119 * v121) + v107;
                f32 v122 = LOAD(f32, AT(f32, p103, v116));
                f32x4 v123 = SPLAT(f32x4, v122);
                v108 = (v118 * v123) + v108;
                v109 = (v119 * v123) + v109;
                f32 v124 = LOAD(f32, AT(f32, p104, v116));
                f32x4 v125 = SPLAT(f32x4, v124);
                v110 = (v118 * v125) + v110;
                v111 = (v119 * v125) + v111;
                f32 v126 = LOAD(f32, AT(f32, p105, v116));
                f32x4 v127 = SPLAT(f32x4, v126);
                v112 = (v118 * v127) + v112;
                v113 = (v119 * v127) + v113;
                PREFETCH(p115, 2);
                PREFETCH(AT(u8, p115, 64), 2);
                p114 = AT(f32, p114, v1);
                p115 = AT(u8, p115, v9);
                v116 = ADD(v116, v12);
            }
            f32 *p128 = AT(f32, p2, MUL(k98, v3));
            f32 *p129 = AT(f32, p128, 4);
            f32 *p130 = AT(f32, p2, MUL(v99, v3));
            f32 *p131 = AT(f32, p130, 4);
            f32 *p132 = AT(f32, p2, MUL(v100, v3));
            f32 *p133 = AT(f32, p132, 4);
            f32 *p134 = AT(f32, p2, MUL(v101, v3));
            f32 *p135 = AT(f32, p134, 4);
            f32x4 v136 = v106;
            f32x4 v137 = v107;
            f32x4 v138 = v108;
            f32x4 v139 = v109;
            f32x4 v140 = v110;
            f32x4 v141 = v111;
            f32x4 v142 = v112;
            f32x4 v143 = v113;
            if (v13) {
                f32x4 v144 = LOAD(f32x4, p128);
                f32x4 v145 = LOAD(f32x4, p129);
                f32x4 v146 = LOAD(f32x4, p130);
                f32x4 v147 = LOAD(f32x4, p131);
                f32x4 v148 = LOAD(f32x4, p132);
                f32x4 v149 = LOAD(f32x4, p133);
                f32x4 v150 = LOAD(f32x4, p134);
                f32x4 v151 = LOAD(f32x4, p135);
                v136 = v106 + v144;
                v137 = v107 + v145;
                v138 = v108 + v146;
                v139 = v109 + v147;
                v140 = v110 + v148;
                v141 = v111 + v149;
                v142 = v112 + v150;
                v143 = v113 + v151;
            }
            STORE(f32x4, p128, v136);
            STORE(f32x4, p129, v137);
            STORE(f32x4, p130, v138);
            STORE(f32x4, p131, v139);
            STORE(f32x4, p132, v140);
            STORE(f32x4, p133, v141);
            STORE(f32x4, p134, v142);
            STORE(f32x4, p135, v143);
            v96 = ADD(k98, 4);
            p97 = p115;
        }
        i64 v152 = SUB(v4, 1);
        i64 v153 = v96;
        for (i64 k154 = v96; k154 < v152; k154 += 2) {
            i64 v155 = ADD(k154, 1);
            f32 *p156 = AT(f32, p10, MUL(k154, v11));
            f32 *p157 = AT(f32, p10, MUL(v155, v11));
            f32x4 v158 = SPLAT(f32x4, 0.0f);
            f32x4 v159 = SPLAT(f32x4, 0.0f);
            f32x4 v160 = SPLAT(f32x4, 0.0f);
            f32x4 v161 = SPLAT(f32x4, 0.0f);
            f32 *p162 = p0;
            i64 v163 = 0;
            for (i64 k164 = 0; k164 < v5; k164++) {
                f32x4 v165 = LOAD(f32x4, p162);
                f32x4 v166 = LOAD(f32x4, AT(f32, p162, 4));
                f32 v167 = LOAD(f32, AT(f32, p156, v163));
                f32x4 v168 = SPLAT(f32x4, v167);
                v158 = (v165 * v168) + v158;
                v159 = (v166 * v168) + v159;
                f32 v169 = LOAD(f32, AT(f32, p157, v163));
                f32x4 v170 = SPLAT(f32x4, v169);
                v160 = (v165 * v170) + v160;
                v161 = (v166 * v170) + v161;
                PREFETCH(AT(u8, (u8 *)p162, 4096), 1);
                p162 = AT(f32, p162, v1);
                v163 = ADD(v163, v12);
            }
            f32 *p171 = AT(f32, p2, MUL(k154, v3));
            f32 *p172 = AT(f32, p171, 4);
            f32 *p173 = AT(f32, p2, MUL(v155, v3));
            f32 *p174 = AT(f32, p173, 4);
            f32x4 v175 = v158;
            f32x4 v176 = v159;
            f32x4 v177 = v160;
            f32x4 v178 = v161;
            if (v13) {
                f32x4 v179 = LOAD(f32x4, p171);
                f32x4 v180 = LOAD(f32x4, p172);
                f32x4 v181 = LOAD(f32x4, p173);
                f32x4 v182 = LOAD(f32x4, p174);
                v175 = v158 + v179;
                v176 = v159 + v180;
                v177 = v160 + v181;
                v178 = v161 + v182;
            }
            STORE(f32x4, p171, v175);
            STORE(f32x4, p172, v176);
            STORE(f32x4, p173, v177);
            STORE(f32x4, p174, v178);
            v153 = ADD(k154, 2);
        }
        for (i64 k183 = v153; k183 < v4; k183++) {
            f32 *p184 = AT(f32, p10, MUL(k183, v11));
            f32x4 v185 = SPLAT(f32x4, 0.0f);
            f32x4 v186 = SPLAT(f32x4, 0.0f);
            f32 *p187 = p0;
            i64 v188 = 0;
            for (i64 k189 = 0; k189 < v5; k189++) {
                f32x4 v190 = LOAD(f32x4, p187);
                f32x4 v191 = LOAD(f32x4, AT(f32, p187, 4));
                f32 v192 = LOAD(f32, AT(f32, p184, v188));
                f32x4 v193 = SPLAT(f32x4, v192);
                v185 = (v190 * v193) + v185;
                v186 = (v191 * v193) + v186;
                PREFETCH(AT(u8, (u8 *)p187, 4096), 1);
                p187 = AT(f32, p187, v1);
                v188 = ADD(v188, v12);
            }
            f32 *p194 = AT(f32, p2, MUL(k183, v3));
            f32 *p195 = AT(f32, p194, 4);
            f32x4 v196 = v185;
            f32x4 v197 = v186;
            if (v13) {
                f32x4 v198 = LOAD(f32x4, p194);
                f32x4 v199 = LOAD(f32x4, p195);
                v196 = v185 + v198;
                v197 = v186 + v199;
            }
            STORE(f32x4, p194, v196);
            STORE(f32x4, p195, v197);
        }
    } else {
        i64 v200 = SUB(v4, 7);
        i64 v201 = SUB(v4, 3);
        for (i64 k202 = 0; k202 < v6; k202 += 4) {
            f32 *p203 = AT(f32, p0, k202);
            f32 *p204 = AT(f32, p2, k202);
            i64 v205 = 0;
            for (i64 k206 = 0; k206 < v200; k206 += 8) {
                i64 v207 = ADD(k206, 1);
                i64 v208 = ADD(k206, 2);
                i64 v209 = ADD(k206, 3);
                i64 v210 = ADD(k206, 4);
                i64 v211 = ADD(k206, 5);
                i64 v212 = ADD(k206, 6);
                i64 v213 = ADD(k206, 7);
                f32 *p214 = AT(f32, p10, MUL(k206, v11));
                f32 *p215 = AT(f32, p10, MUL(v207, v11));
                f32 *p216 = AT(f32, p10, MUL(v208, v11));
                f32 *p217 = AT(f32, p10, MUL(v209, v11));
                f32 *p218 = AT(f32, p10, MUL(v210, v11));
                f32 *p219 = AT(f32, p10, MUL(v211, v11));
                f32 *p220 = AT(f32, p10, MUL(v212, v11));
                f32 *p221 = AT(f32, p10, MUL(v213, v11));
                f32x4 v222 = SPLAT(f32x4, 0.0f);
                f32x4 v223 = SPLAT(f32x4, 0.0f);
                f32x4 v224 = SPLAT(f32x4, 0.0f);
                f32x4 v225 = SPLAT(f32x4, 0.0f);
                f32x4 v226 = SPLAT(f32x4, 0.0f);
                f32x4 v227 = SPLAT(f32x4, 0.0f);
                f32x4 v228 = SPLAT(f32x4, 0.0f);
                f32x4 v229 = SPLAT(f32x4, 0.0f);
                f32 *p230 = p203;
                i64 v231 = 0;
                for (i64 k232 = 0; k232 < v5; k232++) {
                    f32x4 v233 = LOAD(f32x4, p230);
                    f32 v234 = LOAD(f32, AT(f32, p214, v231));
                    v222 = (v233 * SPLAT(f32x4, v234)) + v222;
                    f32 v235 = LOAD(f32, AT(f32, p215, v231));
                    v223 = (v233 * SPLAT(f32x4, v235)) + v223;
                    f32 v236 = LOAD(f32, AT(f32, p216, v231));
                    v224 = (v233 * SPLAT(f32x4, v236)) + v224;
                    f32 v237 = LOAD(f32, AT(f32, p217, v231));
                    v225 = (v233 * SPLAT(f32x4, v237)) + v225;
                    f32 v238 = LOAD(f32, AT(f32, p218, v231));
                    v226 = (v233 * SPLAT(f32x4, v238)) + v226;
                    f32 v239 = LOAD(f32, AT(f32, p219, v231));
                    v227 = (v233 * SPLAT(f32x4, v239)) + v227;
                    f32 v240 = LOAD(f32, AT(f32, p220, v231));
                    v228 = (v233 * SPLAT(f32x4, v240)) + v228;
                    f32 v241 = LOAD(f32, AT(f32, p221, v231));
                    v229 = (v233 * SPLAT(f32x4, v241)) + v229;
                    p230 = AT(f32, p230, v1);
                    v231 = ADD(v231, v12);
                }
                f32 *p242 = AT(f32, p204, MUL(k206, v3));
                f32 *p243 = AT(f32, p204, MUL(v207, v3));
                f32 *p244 = AT(f32, p204, MUL(v208, v3));
                f32 *p245 = AT(f32, p204, MUL(v209, v3));
                f32 *p246 = AT(f32, p204, MUL(v210, v3));
                f32 *p247 = AT(f32, p204, MUL(v211, v3));
                f32 *p248 = AT(f32, p204, MUL(v212, v3));
                f32 *p249 = AT(f32, p204, MUL(v213, v3));
                f32x4 v250 = v222;
                f32x4 v251 = v223;
                f32x4 v252 = v224;
                f32x4 v253 = v225;
                f32x4 v254 = v226;
                f32x4 v255 = v227;
                f32x4 v256 = v228;
                f32x4 v257 = v229;
                if (v13) {
                    f32x4 v258 = LOAD(f32x4, p242);
                    f32x4 v259 = LOAD(f32x4, p243);
                    f32x4 v260 = LOAD(f32x4, p244);
                    f32x4 v261 = LOAD(f32x4, p245);
                    f32x4 v262 = LOAD(f32x4, p246);
                    f32x4 v263 = LOAD(f32x4, p247);
                    f32x4 v264 = LOAD(f32x4, p248);
                    f32x4 v265 = LOAD(f32x4, p249);
                    v250 = v222 + v258;
                    v251 = v223 + v259;
                    v252 = v224 + v260;
                    v253 = v225 + v261;
                    v254 = v226 + v262;
                    v255 = v227 + v263;
                    v256 = v228 + v264;
                    v257 = v229 + v265;
                }
                STORE(f32x4, p242, v250);
                STORE(f32x4, p243, v251);
                STORE(f32x4, p244, v252);
                STORE(f32x4, p245, v253);
                STORE(f32x4, p246, v254);
                STORE(f32x4, p247, v255);
                STORE(f32x4, p248, v256);
                STORE(f32x4, p249, v257);
                v205 = ADD(k206, 8);
            }
            i64 v266 = v205;
            for (i64 k267 = v205; k267 < v201; k267 += 4) {
                i64 v268 = ADD(k267, 1);
                i64 v269 = ADD(k267, 2);
                i64 v270 = ADD(k267, 3);
                f32 *p271 = AT(f32, p10, MUL(k267, v11));
                f32 *p272 = AT(f32, p10, MUL(v268, v11));
                f32 *p273 = AT(f32, p10, MUL(v269, v11));
                f32 *p274 = AT(f32, p10, MUL(v270, v11));
                f32x4 v275 = SPLAT(f32x4, 0.0f);
                f32x4 v276 = SPLAT(f32x4, 0.0f);
                f32x4 v277 = SPLAT(f32x4, 0.0f);
                f32x4 v278 = SPLAT(f32x4, 0.0f);
                f32 *p279 = p203;
                i64 v280 = 0;
                for (i64 k281 = 0; k281 < v5; k281++) {
                    f32x4 v282 = LOAD(f32x4, p279);
                    f32 v283 = LOAD(f32, AT(f32, p271, v280));
                    v275 = (v282 * SPLAT(f32x4, v283)) + v275;
                    f32 v284 = LOAD(f32, AT(f32, p272, v280));
                    v276 = (v282 * SPLAT(f32x4, v284)) + v276;
                    f32 v285 = LOAD(f32, AT(f32, p273, v280));
                    v277 = (v282 * SPLAT(f32x4, v285)) + v277;
                    f32 v286 = LOAD(f32, AT(f32, p274, v280));
                    v278 = (v282 * SPLAT(f32x4, v286)) + v278;
                    p279 = AT(f32, p279, v1);
                    v280 = ADD(v280, v12);
                }
                f32 *p287 = AT(f32, p204, MUL(k267, v3));
                f32 *p288 = AT(f32, p204, MUL(v268, v3));
                f32 *p289 = AT(f32, p204, MUL(v269, v3));
                f32 *p290 = AT(f32, p204, MUL(v270, v3));
                f32x4 v291 = v275;
                f32x4 v292 = v276;
                f32x4 v293 = v277;
                f32x4 v294 = v278;
                if (v13) {
                    f32x4 v295 = LOAD(f32x4, p287);
                    f32x4 v296 = LOAD(f32x4, p288);
                    f32x4 v297 = LOAD(f32x4, p289);
                    f32x4 v298 = LOAD(f32x4, p290);
                    v291 = v275 + v295;
                    v292 = v276 + v296;
                    v293 = v277 + v297;
                    v294 = v278 + v298;
                }
                STORE(f32x4, p287, v291);
                STORE(f32x4, p288, v292);
                STORE(f32x4, p289, v293);
                STORE(f32x4, p290, v294);
                v266 = ADD(k267, 4);
            }
            for (i64 k299 = v266; k299 < v4; k299++) {
                f32 *p300 = AT(f32, p10, MUL(k299, v11));
                f32x4 v301 = SPLAT(f32x4, 0.0f);
                f32 *p302 = p203;
                i64 v303 = 0;
                for (i64 k304 = 0; k304 < v5; k304++) {
                    f32x4 v305 = LOAD(f32x4, p302);
                    f32 v306 = LOAD(f32, AT(f32, p300, v303));
                    v301 = (v305 * SPLAT(f32x4, v306)) + v301;
                    p302 = AT(f32, p302, v1);
                    v303 = ADD(v303, v12);
                }
                f32 *p307 = AT(f32, p204, MUL(k299, v3));
                f32x4 v308 = v301;
                if (v13) {
                    f32x4 v309 = LOAD(f32x4, p307);
                    v308 = v301 + v309;
                }
                STORE(f32x4, p307, v308);
            }
        }
    }
}

/* Computes sum */
static KERNEL void reduce3(i64 *p0, u8 *p1, i64 v2, i64 v3, i64 v4, i64 v5) {
    (void)p1;
    (void)v4;
    (void)v5;
    i64 v6 = LOAD(i64, AT(i64, p0, 5));
    f32 *p7 = (f32 *)LOAD(pointer, AT(i64, p0, 2));
    f32 *p8 = (f32 *)LOAD(pointer, AT(i64, p0, 1));
    for (i64 k9 = v2; k9 < v3; k9++) {
        f32 *p10 = AT(f32, p8, MUL(k9, 16));
        f32x4 v11 = SPLAT(f32x4, 0.0f);
        f32x4 v12 = SPLAT(f32x4, 0.0f);
        for (i64 k13 = 0; k13 < 16; k13 += 8) {
            f32 *p14 = AT(f32, p10, k13);
            PREFETCH(AT(u8, (u8 *)p14, 3072), 1);
            f32x4 v15 = LOAD(f32x4, p14);
            f32x4 v16 = LOAD(f32x4, AT(f32, p14, 4));
            v11 = v11 + v15;
            v12 = v12 + v16;
        }
        f32x4 v17 = v11 + v12;
        f32x2 v18 = SHUFFLE(v17, v17, 0, 1) + SHUFFLE(v17, v17, 2, 3);
        STORE(f32, AT(f32, p7, k9), (f32)(0.0 + (f64)(v18[0] + v18[1])));
    }
    if (v6 != 0) {
        FENCE();
    }
}
