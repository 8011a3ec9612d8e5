/* DLPack's structs, and the steps with them that need the interpreter. Python objects are given by address. */
#include <stdint.h>

enum { DLPACK_CUDA = 2, DLPACK_CUDA_MANAGED = 13, DLPACK_READ_ONLY = 1 };

typedef struct dlpack_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t kind, bits;
    uint16_t lanes;
    int64_t *sizes, *strides; /* strides count elements, and may be NULL */
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_view {
    dlpack_tensor tensor;
    void *stream;
    int64_t writable;
} dlpack_view;

/* Reads a capsule without taking it over: it must outlive the view. Each gives whether it succeeded. */
int zimt_view_capsule(uintptr_t capsule, dlpack_view *view);

/* Reads a tensor through its type's table of C functions, with the stream that its library works on now. */
int zimt_view_by_table(uintptr_t table, uintptr_t tensor, dlpack_view *view);

/* Appends to a list a capsule that keeps `owner` alive. */
int zimt_make_capsule(uintptr_t list, uintptr_t owner, const dlpack_tensor *tensor, int versioned);
