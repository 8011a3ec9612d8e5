/* What zimt uses of NVIDIA's libraries, so that building needs none of their headers. Handles are `void *`, enums are
 * `int`, and a test holds each line to NVIDIA's own declaration. */
#ifndef ZIMT_NVIDIA_H
#define ZIMT_NVIDIA_H

#include <stddef.h>
#include <stdint.h>

#define NVIDIA_CONSTANTS(X) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_EVENT_DISABLE_TIMING, 2) \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
    X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4) \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) \
    X(CU_STREAM_NON_BLOCKING, 1) \
    X(CUDA_R_32F, 0) \
    X(CUDA_R_64F, 1) \
    X(CUDA_R_16F, 2) \
    X(CUDA_R_16BF, 14) \
    X(CUBLAS_OP_N, 0) \
    X(CUBLAS_OP_T, 1) \
    X(CUBLAS_COMPUTE_32F, 68) \
    X(CUBLAS_COMPUTE_64F, 70) \
    X(CUBLAS_COMPUTE_32F_FAST_TF32, 77) \
    X(CUBLASLT_EPILOGUE_DEFAULT, 1) \
    X(CUBLASLT_EPILOGUE_BIAS, 4) \
    X(CUBLASLT_MATMUL_DESC_TRANSA, 3) \
    X(CUBLASLT_MATMUL_DESC_TRANSB, 4) \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7) \
    X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8) \
    X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5) \
    X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
    X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7) \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8) \
    X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
    X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

#define NVIDIA_ENUMERATOR(name, value) NV_##name = value,
enum { NVIDIA_CONSTANTS(NVIDIA_ENUMERATOR) };

typedef unsigned long long nv_address;

typedef struct {
    void *func;
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    void **kernelParams, **extra, *kern, *ctx;
} nv_kernel_node;

typedef struct {
    int allocType, handleTypes;
    struct {
        int type, id;
    } location;
    void *win32SecurityAttributes;
    unsigned char reserved[64];
} nv_pool_properties;

typedef struct {
    uint64_t algo[8];
    size_t workspaceSize;
    int state;
    float wavesCount;
    int reserved[4];
} nv_heuristic;

#define NVIDIA_DRIVER(X) \
    X(int, cuInit, unsigned) \
    X(int, cuGetErrorString, int, const char **) \
    X(int, cuDeviceGet, int *, int) \
    X(int, cuDeviceGetAttribute, int *, int, int) \
    X(int, cuDevicePrimaryCtxRetain, void **, int) \
    X(int, cuCtxPushCurrent_v2, void *) \
    X(int, cuCtxPopCurrent_v2, void **) \
    X(int, cuCtxSynchronize, void) \
    X(int, cuModuleLoadData, void **, const void *) \
    X(int, cuModuleGetFunction, void **, void *, const char *) \
    X(int, cuModuleUnload, void *) \
    X(int, cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, \
      void **, void **) \
    X(int, cuMemAlloc_v2, nv_address *, size_t) \
    X(int, cuMemFree_v2, nv_address) \
    X(int, cuMemPoolCreate, void **, const nv_pool_properties *) \
    X(int, cuMemPoolSetAttribute, void *, int, void *) \
    X(int, cuMemPoolTrimTo, void *, size_t) \
    X(int, cuMemAllocFromPoolAsync, nv_address *, size_t, void *, void *) \
    X(int, cuMemFreeAsync, nv_address, void *) \
    X(int, cuMemcpyHtoDAsync_v2, nv_address, const void *, size_t, void *) \
    X(int, cuMemcpyDtoHAsync_v2, void *, nv_address, size_t, void *) \
    X(int, cuMemsetD8Async, nv_address, unsigned char, size_t, void *) \
    X(int, cuStreamCreate, void **, unsigned) \
    X(int, cuStreamDestroy_v2, void *) \
    X(int, cuStreamSynchronize, void *) \
    X(int, cuStreamWaitEvent, void *, void *, unsigned) \
    X(int, cuEventCreate, void **, unsigned) \
    X(int, cuEventRecord, void *, void *) \
    X(int, cuEventDestroy_v2, void *) \
    X(int, cuStreamBeginCapture_v2, void *, int) \
    X(int, cuStreamGetCaptureInfo_v3, void *, int *, uint64_t *, void **, void *const **, const void **, size_t *) \
    X(int, cuStreamEndCapture, void *, void **) \
    X(int, cuGraphInstantiateWithFlags, void **, void *, unsigned long long) \
    X(int, cuGraphExecKernelNodeSetParams_v2, void *, void *, const nv_kernel_node *) \
    X(int, cuGraphLaunch, void *, void *) \
    X(int, cuGraphExecDestroy, void *) \
    X(int, cuGraphDestroy, void *)

#define NVIDIA_BLAS(X) \
    X(int, cublasLtCreate, void **) \
    X(const char *, cublasLtGetStatusString, int) \
    X(int, cublasLtMatmulDescCreate, void **, int, int) \
    X(int, cublasLtMatmulDescSetAttribute, void *, int, const void *, size_t) \
    X(int, cublasLtMatmulDescDestroy, void *) \
    X(int, cublasLtMatrixLayoutCreate, void **, int, uint64_t, uint64_t, int64_t) \
    X(int, cublasLtMatrixLayoutSetAttribute, void *, int, const void *, size_t) \
    X(int, cublasLtMatrixLayoutDestroy, void *) \
    X(int, cublasLtMatmulPreferenceCreate, void **) \
    X(int, cublasLtMatmulPreferenceSetAttribute, void *, int, const void *, size_t) \
    X(int, cublasLtMatmulPreferenceDestroy, void *) \
    X(int, cublasLtMatmulAlgoGetHeuristic, void *, void *, void *, void *, void *, void *, void *, int, \
      nv_heuristic *, int *) \
    X(int, cublasLtMatmul, void *, void *, const void *, const void *, void *, const void *, void *, const void *, \
      const void *, void *, void *, void *, const void *, void *, size_t, void *)

#endif
