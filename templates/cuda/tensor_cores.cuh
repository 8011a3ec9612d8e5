/* For kernels that use the tensor cores of sm_80 and later. */

HELPER f32 quick_exp2(f32 x) {
    f32 power;
    asm("ex2.approx.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

HELPER u32 round_f16_pair(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

HELPER u32 round_bf16_pair(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/* Four 8 x 8 matrices. Lanes 8n to 8n + 7 give the addresses of the rows of matrix n. */
HELPER vector<u32, 4> load_fragments(const u16 *row) {
    vector<u32, 4> x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.lane[0]), "=r"(x.lane[1]), "=r"(x.lane[2]), "=r"(x.lane[3])
                 : "r"((u32)__cvta_generic_to_shared(row))
                 : "memory");
    return x;
}

HELPER vector<u32, 4> load_transposed_fragments(const u16 *row) {
    vector<u32, 4> x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.lane[0]), "=r"(x.lane[1]), "=r"(x.lane[2]), "=r"(x.lane[3])
                 : "r"((u32)__cvta_generic_to_shared(row))
                 : "memory");
    return x;
}

/* sums + a @ b, for a warp's 16 x 16 and 16 x 8 matrices. */
HELPER vector<f32, 4> mma_f16(vector<u32, 4> a, u32 upper_b, u32 lower_b, vector<f32, 4> sums) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums.lane[0]), "+f"(sums.lane[1]), "+f"(sums.lane[2]), "+f"(sums.lane[3])
                 : "r"(a.lane[0]), "r"(a.lane[1]), "r"(a.lane[2]), "r"(a.lane[3]), "r"(upper_b), "r"(lower_b));
    return sums;
}

HELPER vector<f32, 4> mma_bf16(vector<u32, 4> a, u32 upper_b, u32 lower_b, vector<f32, 4> sums) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums.lane[0]), "+f"(sums.lane[1]), "+f"(sums.lane[2]), "+f"(sums.lane[3])
                 : "r"(a.lane[0]), "r"(a.lane[1]), "r"(a.lane[2]), "r"(a.lane[3]), "r"(upper_b), "r"(lower_b));
    return sums;
}
