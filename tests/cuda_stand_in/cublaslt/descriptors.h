// What cuBLASLt's opaque descriptors hold.
#pragma once

#include <cstring>

#include "driver/api.h"

// cublasLt.h draws in runtime headers that need parts of the toolkit which the wheels lack. It wants only these
// few names from them, so their include guards keep them out.
#define __DRIVER_TYPES_H__
#define CU_COMPLEX_H_
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
using cudaStream_t = CUstream;
struct cuComplex;
struct cuDoubleComplex;
struct __half;
struct __nv_bfloat16;
#include <cublasLt.h>

namespace stand_in {

struct Layout {
    static constexpr uint64_t live_tag = 0x4c41594f5554;
    cudaDataType type;
    uint64_t rows, columns;
    int64_t leading;
    int32_t order = CUBLASLT_ORDER_COL, batches = 1;
    int64_t batch_stride = 0;

    bool operator==(const Layout &) const = default;
};

struct Operation {
    static constexpr uint64_t live_tag = 0x4d41544d554c;
    cublasComputeType_t compute_type;
    cudaDataType scale_type;
    int32_t transpose_a = CUBLAS_OP_N, transpose_b = CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    int32_t bias_type = -1;
    uint64_t bias = 0;

    bool has_bias() const { return epilogue & CUBLASLT_EPILOGUE_BIAS; }
    bool has_relu() const { return epilogue & CUBLASLT_EPILOGUE_RELU; }
};

struct Preference {
    static constexpr uint64_t live_tag = 0x505245464552;
    uint64_t max_workspace_bytes = 0;
    uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;  // it never splits a sum
    uint32_t alignments[4] = {256, 256, 256, 256};  // of A, B, C and D
};

// A descriptor lives in the caller's opaque structure, after a word that says what it is.
template <class Descriptor, class Opaque> Descriptor &contents(Opaque *opaque) {
    static_assert(sizeof(uint64_t) + sizeof(Descriptor) <= sizeof(Opaque));
    require(opaque && opaque->data[0] == Descriptor::live_tag, CUBLAS_STATUS_INVALID_VALUE,
            "a descriptor is null or not initialized");
    return *reinterpret_cast<Descriptor *>(&opaque->data[1]);
}

inline cublasStatus_t blas_call(const char *function, const std::function<void()> &body) {
    return cublasStatus_t(locked_call(function, body));
}

}  // namespace stand_in
