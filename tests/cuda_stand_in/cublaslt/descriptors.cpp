#include "cublaslt/descriptors.h"

#include <bit>

using namespace stand_in;

namespace {

template <class Opaque, class Descriptor> void initialize(Opaque *opaque, size_t bytes, const Descriptor &descriptor) {
    require(opaque, CUBLAS_STATUS_INVALID_VALUE, "the descriptor is null");
    require(bytes >= sizeof(Opaque), CUBLAS_STATUS_ALLOC_FAILED, "the descriptor needs %zu bytes", sizeof(Opaque));
    opaque->data[0] = Descriptor::live_tag;
    contents<Descriptor>(opaque) = descriptor;
}

template <class Opaque, class Descriptor> void create(Opaque **opaque, const Descriptor &descriptor) {
    require(opaque, CUBLAS_STATUS_INVALID_VALUE, "the result pointer is null");
    initialize(*opaque = new Opaque, sizeof(Opaque), descriptor);
    count("live_objects.descriptor");
}

template <class Descriptor, class Opaque> void destroy(Opaque *opaque) {
    if (!opaque) return;
    contents<Descriptor>(opaque);
    explicit_bzero(opaque, sizeof(Opaque));
    delete opaque;
    count("live_objects.descriptor", -1);
}

struct AttributeValue {
    int attribute;
    const void *data;
    size_t bytes;

    template <class T> void store_in(T &field) const {
        require(data && bytes == sizeof field, CUBLAS_STATUS_INVALID_VALUE, "attribute %d takes %zu bytes, not %zu",
                attribute, sizeof field, bytes);
        memcpy(&field, data, bytes);
    }

    [[noreturn]] void refuse() const {
        throw Failure{CUBLAS_STATUS_NOT_SUPPORTED, formatted("the stand-in lacks attribute %d", attribute)};
    }
};

}  // namespace

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t bytes, cudaDataType type,
                                                 uint64_t rows, uint64_t columns, int64_t leading) {
    return blas_call(__func__, [&] { initialize(layout, bytes, Layout{type, rows, columns, leading}); });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    return blas_call(__func__, [&] { create(layout, Layout{type, rows, columns, leading}); });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return blas_call(__func__, [&] { destroy<Layout>(layout); });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t opaque,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *data,
                                                size_t bytes) {
    return blas_call(__func__, [&] {
        Layout &layout = contents<Layout>(opaque);
        AttributeValue value{attribute, data, bytes};
        switch (attribute) {
        case CUBLASLT_MATRIX_LAYOUT_TYPE: return value.store_in(layout.type);
        case CUBLASLT_MATRIX_LAYOUT_ORDER: return value.store_in(layout.order);
        case CUBLASLT_MATRIX_LAYOUT_ROWS: return value.store_in(layout.rows);
        case CUBLASLT_MATRIX_LAYOUT_COLS: return value.store_in(layout.columns);
        case CUBLASLT_MATRIX_LAYOUT_LD: return value.store_in(layout.leading);
        case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return value.store_in(layout.batches);
        case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return value.store_in(layout.batch_stride);
        default: value.refuse();
        }
    });
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t bytes,
                                               cublasComputeType_t compute_type, cudaDataType_t scale_type) {
    return blas_call(__func__, [&] { initialize(operation, bytes, Operation{compute_type, scale_type}); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
    return blas_call(__func__, [&] { create(operation, Operation{compute_type, scale_type}); });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    return blas_call(__func__, [&] { destroy<Operation>(operation); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque, cublasLtMatmulDescAttributes_t attribute,
                                              const void *data, size_t bytes) {
    return blas_call(__func__, [&] {
        Operation &operation = contents<Operation>(opaque);
        AttributeValue value{attribute, data, bytes};
        switch (attribute) {
        case CUBLASLT_MATMUL_DESC_TRANSA: return value.store_in(operation.transpose_a);
        case CUBLASLT_MATMUL_DESC_TRANSB: return value.store_in(operation.transpose_b);
        case CUBLASLT_MATMUL_DESC_EPILOGUE: return value.store_in(operation.epilogue);
        case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return value.store_in(operation.bias);
        case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE: return value.store_in(operation.bias_type);
        default: value.refuse();
        }
    });
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t bytes) {
    return blas_call(__func__, [&] { initialize(preference, bytes, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    return blas_call(__func__, [&] { create(preference, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return blas_call(__func__, [&] { destroy<Preference>(preference); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *data,
                                                    size_t bytes) {
    return blas_call(__func__, [&] {
        Preference &preference = contents<Preference>(opaque);
        AttributeValue value{attribute, data, bytes};
        if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
            return value.store_in(preference.max_workspace_bytes);
        if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
            return value.store_in(preference.reduction_schemes);
        unsigned matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
        if (matrix >= std::size(preference.alignments)) value.refuse();
        uint32_t alignment;
        value.store_in(alignment);
        require(std::has_single_bit(alignment), CUBLAS_STATUS_INVALID_VALUE, "%u is not an alignment", alignment);
        preference.alignments[matrix] = alignment;
    });
}
