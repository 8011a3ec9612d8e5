/* Matrix products by cuBLASLt. Its matrices are column-major, so it is asked for the transposed product. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { MOST_ALIGNMENT = 256 };

static struct {
    NVIDIA_BLAS(NVIDIA_FIELD)
    void *handle;
} blas;

/* The choice of a kernel for products of one form. */
struct plan {
    cuda_matmul form; /* with alignments in the place of addresses */
    void *description, *left, *right, *result;
    nv_heuristic choice;
};

static int check(zimt_error *error, const char *function, int status) {
    if (!status) return 1;
    return zimt_cuda_report(error, ZIMT_DEVICE_FAULT, (intptr_t)function,
                            (intptr_t)blas.cublasLtGetStatusString(status));
}

#define BLAS(function, ...) check(error, "cublasLt" #function, blas.cublasLt##function(__VA_ARGS__))
#define SET(kind, object, attribute, type, value) \
    BLAS(kind##SetAttribute, object, NV_CUBLASLT_##attribute, &(type){value}, sizeof(type))

static int load_library(zimt_error *error) {
    void *library = dlopen("libcublasLt.so.13", RTLD_NOW);
    if (!library) library = dlopen("libcublasLt.so.12", RTLD_NOW);
#define FIND(result, name, ...) library && (*(void **)&blas.name = dlsym(library, #name)) &&
    if (NVIDIA_BLAS(FIND) 1) return BLAS(Create, &blas.handle);
    return zimt_cuda_report(error, ZIMT_NO_DEVICE, (intptr_t)"cuBLASLt was not found",
                            (intptr_t)"install the CUDA toolkit, or zimt's cuda extra");
}

static int open_library(zimt_error *error) {
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&opening);
    int is_open = blas.handle || load_library(error);
    pthread_mutex_unlock(&opening);
    return is_open;
}

static int data_type(int64_t dtype) {
    if (dtype == ZIMT_BFLOAT + 2) return NV_CUDA_R_16BF;
    return dtype == ZIMT_FLOAT + 2 ? NV_CUDA_R_16F : dtype == ZIMT_FLOAT + 4 ? NV_CUDA_R_32F : NV_CUDA_R_64F;
}

/* Of every line of every matrix in the batch. */
static int64_t alignment_of(const cuda_matrix *matrix, int64_t dtype) {
    int64_t bits = matrix->start | (matrix->leading | matrix->batch_step) * (dtype & 0xff) | MOST_ALIGNMENT;
    return bits & -bits;
}

static int describe(void **layout, const cuda_matrix *matrix, int64_t dtype, int64_t batch, int64_t rows,
                    int64_t columns, zimt_error *error) {
    uint64_t length = (uint64_t)(matrix->transposed ? rows : columns);
    uint64_t lines = (uint64_t)(matrix->transposed ? columns : rows);
    return BLAS(MatrixLayoutCreate, layout, data_type(dtype), length, lines, matrix->leading) &&
           SET(MatrixLayout, *layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch) &&
           SET(MatrixLayout, *layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, matrix->batch_step);
}

static int describe_product(plan *made, int64_t bias, zimt_error *error) {
    const cuda_matmul *form = &made->form;
    int is_double = form->dtype == ZIMT_FLOAT + 8;
    int compute = is_double    ? NV_CUBLAS_COMPUTE_64F
                  : form->tf32 ? NV_CUBLAS_COMPUTE_32F_FAST_TF32
                               : NV_CUBLAS_COMPUTE_32F;
    int32_t first = form->right.transposed ? NV_CUBLAS_OP_T : NV_CUBLAS_OP_N;
    int32_t second = form->left.transposed ? NV_CUBLAS_OP_T : NV_CUBLAS_OP_N;
    uint32_t epilogue = bias ? NV_CUBLASLT_EPILOGUE_BIAS : NV_CUBLASLT_EPILOGUE_DEFAULT;
    return BLAS(MatmulDescCreate, &made->description, compute, is_double ? NV_CUDA_R_64F : NV_CUDA_R_32F) &&
           SET(MatmulDesc, made->description, MATMUL_DESC_TRANSA, int32_t, first) &&
           SET(MatmulDesc, made->description, MATMUL_DESC_TRANSB, int32_t, second) &&
           SET(MatmulDesc, made->description, MATMUL_DESC_EPILOGUE, uint32_t, epilogue) &&
           SET(MatmulDesc, made->description, MATMUL_DESC_BIAS_POINTER, int64_t, bias) &&
           describe(&made->left, &form->left, form->dtype, form->batch, form->rows, form->depth, error) &&
           describe(&made->right, &form->right, form->dtype, form->batch, form->depth, form->columns, error) &&
           describe(&made->result, &form->result, form->result_dtype, form->batch, form->rows, form->columns, error);
}

/* Partial sums may be joined only in the type of the sums themselves. */
static int choose_kernel(plan *made, zimt_error *error) {
    const cuda_matmul *form = &made->form;
    void *wishes;
    int found = 0;
    if (!BLAS(MatmulPreferenceCreate, &wishes)) return 0;
    int asked =
        SET(MatmulPreference, wishes, MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES) &&
        SET(MatmulPreference, wishes, MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
            NV_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) &&
        SET(MatmulPreference, wishes, MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, (uint32_t)form->right.start) &&
        SET(MatmulPreference, wishes, MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, (uint32_t)form->left.start) &&
        SET(MatmulPreference, wishes, MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, (uint32_t)form->result.start) &&
        SET(MatmulPreference, wishes, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, (uint32_t)form->result.start) &&
        BLAS(MatmulAlgoGetHeuristic, blas.handle, made->description, made->right, made->left, made->result,
             made->result, wishes, 1, &made->choice, &found);
    if (!BLAS(MatmulPreferenceDestroy, wishes) || !asked) return 0;
    return found || zimt_cuda_report(error, ZIMT_DEVICE_FAULT, (intptr_t)"cublasLtMatmulAlgoGetHeuristic",
                                     (intptr_t)"it has no kernel for this product");
}

void zimt_cuda_drop_plan(plan *old, zimt_error *error) {
    if (!old) return;
    if (old->description) BLAS(MatmulDescDestroy, old->description);
    void *layouts[] = {old->left, old->right, old->result};
    for (int at = 0; at < 3; at++)
        if (layouts[at]) BLAS(MatrixLayoutDestroy, layouts[at]);
    free(old);
}

static plan *plan_for(cuda_device *device, const cuda_matmul *product, zimt_error *error) {
    cuda_matmul form = *product;
    form.left.start = alignment_of(&product->left, form.dtype);
    form.right.start = alignment_of(&product->right, form.dtype);
    form.result.start = alignment_of(&product->result, form.result_dtype);
    form.bias = product->bias != 0;
    for (plan **known = device->plans; known < device->plans + MAX_PLANS && *known; known++)
        if (!memcmp(&(*known)->form, &form, sizeof form)) return *known;
    plan *made = calloc(1, sizeof *made);
    if (!made) return zimt_cuda_report(error, ZIMT_NO_MEMORY, sizeof *made, 0), NULL;
    made->form = form;
    if (!open_library(error) || !describe_product(made, product->bias, error) || !choose_kernel(made, error))
        return zimt_cuda_drop_plan(made, error), NULL;
    plan **slot = &device->plans[device->plan_count++ % MAX_PLANS];
    zimt_cuda_drop_plan(*slot, error);
    return *slot = made;
}

int zimt_cuda_multiply(cuda_device *device, const cuda_matmul *product, void *workspace, void *stream,
                       zimt_error *error) {
    static const float FLOATS[] = {0, 1};
    static const double DOUBLES[] = {0, 1};
    int is_double = product->dtype == ZIMT_FLOAT + 8;
    const void *zero = is_double ? (const void *)DOUBLES : FLOATS;
    const void *one = is_double ? (const void *)(DOUBLES + 1) : FLOATS + 1;
    void *result = (void *)product->result.start;
    plan *chosen = plan_for(device, product, error);
    return chosen && SET(MatmulDesc, chosen->description, MATMUL_DESC_BIAS_POINTER, int64_t, product->bias) &&
           BLAS(Matmul, blas.handle, chosen->description, one, (void *)product->right.start, chosen->right,
                (void *)product->left.start, chosen->left, zero, result, chosen->result, result, chosen->result,
                chosen->choice.algo, workspace, WORKSPACE_BYTES, stream);
}
