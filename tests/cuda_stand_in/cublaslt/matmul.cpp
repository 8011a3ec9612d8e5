// The handle, the heuristic and the product, with the checks that the documentation asks for.
#include <algorithm>

#include "cublaslt/product.h"
#include "device/memory.h"
#include "driver/heap.h"
#include "driver/streams.h"

using namespace stand_in;

namespace {

constexpr int invalid = CUBLAS_STATUS_INVALID_VALUE, unsupported = CUBLAS_STATUS_NOT_SUPPORTED;
constexpr uint64_t workspace_alignment = 256, max_bias_alignment = 16;

struct Library {};
Handles<cublasLtHandle_t, Library> libraries("cuBLASLt handle", CUBLAS_STATUS_NOT_INITIALIZED);

struct TypeCombination {
    cublasComputeType_t compute;
    const char *name;
    cudaDataType scale, input, output;
};

constexpr TypeCombination type_combinations[] = {
    {CUBLAS_COMPUTE_64F, "64F", CUDA_R_64F, CUDA_R_64F, CUDA_R_64F},
    {CUBLAS_COMPUTE_32F_FAST_TF32, "32F_FAST_TF32", CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, "32F", CUDA_R_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, "32F", CUDA_R_32F, CUDA_R_16F, CUDA_R_16F},
    {CUBLAS_COMPUTE_32F, "32F", CUDA_R_32F, CUDA_R_16F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, "32F", CUDA_R_32F, CUDA_R_16BF, CUDA_R_16BF},
    {CUBLAS_COMPUTE_32F, "32F", CUDA_R_32F, CUDA_R_16BF, CUDA_R_32F},
};

// What the heuristic was told. The algorithm that it gives relies on all of it.
struct Algorithm {
    uint64_t problem;
    uint64_t workspace_bytes;
    uint32_t alignments[4], bias_alignment;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

const TypeCombination &types_of(const Product &product) {
    const auto &[operation, a, b, c, d, alpha, beta] = product;
    for (const TypeCombination &types : type_combinations)
        if (types.compute == operation.compute_type && types.scale == operation.scale_type && types.input == a.type &&
            types.input == b.type && types.output == c.type && types.output == d.type)
            return types;
    throw Failure{unsupported, formatted("no kernel has compute type %d, scale type %d and matrix types %d, %d, %d, %d",
                                         operation.compute_type, operation.scale_type, a.type, b.type, c.type, d.type)};
}

Matrix checked_matrix(char name, cublasLtMatrixLayout_t layout, int32_t transposition = CUBLAS_OP_N) {
    Matrix matrix{contents<Layout>(layout)};
    require(matrix.order == CUBLASLT_ORDER_COL || matrix.is_row_major(), unsupported, "%c has a tiled order", name);
    require(matrix.rows && matrix.columns && matrix.batches > 0, invalid, "%c has a size of zero", name);
    require(std::max({matrix.rows, matrix.columns, uint64_t(matrix.leading)}) <= INT32_MAX && matrix.batch_stride >= 0,
            unsupported, "a size or stride of %c is out of range", name);
    require(uint64_t(matrix.leading) >= matrix.line_length(), invalid, "the leading dimension of %c is %ld, below %lu",
            name, matrix.leading, matrix.line_length());
    require(unsigned(transposition) <= CUBLAS_OP_C, invalid, "%c has the unknown operation %d", name, transposition);
    return transposition == CUBLAS_OP_N ? matrix : matrix.transposed();
}

Product checked_product(cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t layout_a,
                        cublasLtMatrixLayout_t layout_b, cublasLtMatrixLayout_t layout_c,
                        cublasLtMatrixLayout_t layout_d) {
    const Operation &operation = contents<Operation>(description);
    Matrix a = checked_matrix('A', layout_a, operation.transpose_a), c = checked_matrix('C', layout_c);
    Matrix b = checked_matrix('B', layout_b, operation.transpose_b), d = checked_matrix('D', layout_d);
    require(a.columns == b.rows && a.rows == d.rows && b.columns == d.columns, invalid,
            "%lu x %lu times %lu x %lu is not %lu x %lu", a.rows, a.columns, b.rows, b.columns, d.rows, d.columns);
    require(c.rows == d.rows && c.columns == d.columns && c.order == d.order, invalid, "C and D differ in shape");
    require(a.batches == d.batches && b.batches == d.batches && c.batches == d.batches, invalid,
            "the batch counts differ");
    require(d.batches == 1 || uint64_t(d.batch_stride) >= d.line_length(), invalid, "the batches of D overlap");
    bool is_plain = operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT;
    require(is_plain || (operation.epilogue && !(operation.epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS)), unsupported,
            "the stand-in lacks epilogue %u", operation.epilogue);
    require(is_plain || !d.is_row_major(), unsupported, "an epilogue needs D in column order");
    require(!operation.has_bias() || operation.bias_type == -1 || operation.bias_type == d.type, unsupported,
            "the bias must have the type of D");
    Product product{operation, a, b, c, d};
    types_of(product);
    return product;
}

uint64_t fingerprint(const Product &product) {
    const Operation &operation = product.operation;
    std::string text = formatted("%d %d %d %u", operation.compute_type, operation.transpose_a, operation.transpose_b,
                                 operation.epilogue);
    for (const Matrix &m : {product.a, product.b, product.c, product.d})
        text += formatted(" %d %lu %lu %ld %d %d %ld", m.type, m.rows, m.columns, m.leading, m.order, m.batches,
                          m.batch_stride);
    return std::hash<std::string>()(text);
}

// Deep products ask for workspace, as the library's split-K kernels do.
Algorithm choose(const Product &product, const Preference &preference) {
    uint64_t bias = product.operation.bias | max_bias_alignment;
    uint64_t wanted = product.a.columns >= 512 ? std::min<uint64_t>(1 << 16, preference.max_workspace_bytes) : 0;
    Algorithm algorithm{fingerprint(product), wanted, {}, uint32_t(bias & -bias)};
    std::ranges::copy(preference.alignments, algorithm.alignments);
    return algorithm;
}

void check_pointer(const char *name, const Matrix &matrix, uint64_t promised_alignment) {
    uint64_t alignment = std::max(promised_alignment, matrix.element_bytes());
    require(is_allocated(matrix.address, matrix.span_bytes()), invalid, "%s is not inside a live allocation", name);
    require(matrix.address % alignment == 0, unsupported, "%s is not aligned to the %lu bytes that the algorithm needs",
            name, alignment);
}

void check_pointers(const Product &product, const Algorithm &algorithm) {
    const auto &[operation, a, b, c, d, alpha, beta] = product;
    check_pointer("A", a, algorithm.alignments[0]);
    check_pointer("B", b, algorithm.alignments[1]);
    if (beta != 0 || c.address) check_pointer("C", c, algorithm.alignments[2]);
    check_pointer("D", d, algorithm.alignments[3]);
    if (operation.has_bias()) check_pointer("the bias", product.bias(), algorithm.bias_alignment);
    require(c.address != d.address || Layout(c) == Layout(d), invalid, "C and D share memory but not their layout");
    for (const Matrix &input : {a, b})
        require(input.address + input.span_bytes() <= d.address || d.address + d.span_bytes() <= input.address, invalid,
                "D overlaps an input");
}

double host_scalar(const void *scalar, cudaDataType type) {
    require(scalar && storage_of(uint64_t(scalar)) == scalar, invalid, "alpha and beta must be in host memory");
    return type == CUDA_R_64F ? *static_cast<const double *>(scalar) : *static_cast<const float *>(scalar);
}

// The driver's failures reach the caller as one status.
void with_driver(cublasStatus_t status, const std::function<void()> &body) {
    try {
        require_working_context();
        body();
    } catch (const Failure &failure) {
        throw Failure{status, failure.message};
    }
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    return blas_call(__func__, [&] {
        with_driver(CUBLAS_STATUS_NOT_INITIALIZED, [&] { output(handle) = libraries.add(); });
    });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    return blas_call(__func__, [&] { libraries.remove(handle); });
}

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *found) {
    return blas_call(__func__, [&] {
        libraries[handle];
        require(wanted > 0 && results && found, invalid, "there is no room for a result");
        *found = 0;
        Algorithm algorithm = choose(checked_product(description, a, b, c, d), contents<Preference>(preference));
        results[0] = {{}, algorithm.workspace_bytes, CUBLAS_STATUS_SUCCESS, 1, {}};
        memcpy(&results[0].algo, &algorithm, sizeof algorithm);
        *found = 1;
    });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t layout_a, const void *b,
                              cublasLtMatrixLayout_t layout_b, const void *beta, const void *c,
                              cublasLtMatrixLayout_t layout_c, void *d, cublasLtMatrixLayout_t layout_d,
                              const cublasLtMatmulAlgo_t *chosen, void *workspace, size_t workspace_bytes,
                              cudaStream_t stream_handle) {
    return blas_call(__func__, [&] {
        libraries[handle];
        Product product = checked_product(description, layout_a, layout_b, layout_c, layout_d);
        product.a.address = uint64_t(a);
        product.b.address = uint64_t(b);
        product.c.address = uint64_t(c);
        product.d.address = uint64_t(d);
        product.alpha = host_scalar(alpha, product.operation.scale_type);
        product.beta = host_scalar(beta, product.operation.scale_type);

        Algorithm algorithm = choose(product, {.max_workspace_bytes = workspace_bytes});
        if (chosen) memcpy(&algorithm, chosen, sizeof algorithm);
        require(algorithm.problem == fingerprint(product), unsupported, "the algorithm was chosen for another problem");
        check_pointers(product, algorithm);
        uint64_t scratch = uint64_t(workspace), used = algorithm.workspace_bytes;
        require(workspace_bytes >= used, invalid, "the algorithm needs %lu bytes of workspace", used);
        require(!workspace_bytes || (scratch % workspace_alignment == 0 && is_allocated(scratch, workspace_bytes)),
                invalid, "the workspace is not 256-byte aligned inside a live allocation");

        with_driver(CUBLAS_STATUS_EXECUTION_FAILED, [&] {
            Stream &stream = stream_of(stream_handle);
            // A node of its own: a captured product need not be one node, nor as many for every size.
            if (used) stream.submit({Work::fill, [=] { poison(global_storage(scratch, used, "workspace"), used); }});
            stream.submit({Work::matmul, [product] {
                               count("matmuls_run");
                               product.compute();
                           }});
        });
        count(std::string("matmuls.") + types_of(product).name);
    });
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library is not initialized";
    case CUBLAS_STATUS_ALLOC_FAILED: return "an allocation failed";
    case CUBLAS_STATUS_INVALID_VALUE: return "an argument is invalid";
    case CUBLAS_STATUS_ARCH_MISMATCH: return "the device lacks a feature";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "the device could not run the work";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "the operation is not supported";
    default: return "an internal operation failed";
    }
}
