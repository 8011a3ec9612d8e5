/* The state of one run on the GPU. */
#ifndef ZIMT_CUDA_CALL_H
#define ZIMT_CUDA_CALL_H

#include "internal.h"

typedef struct {
    int64_t *at, count, room;
} words;

typedef struct {
    void *start;
    int64_t bytes, is_released;
} block;

enum { BLOCK_WORDS = sizeof(block) / sizeof(int64_t) };

/* A tensor that has a twin on the other side, or an output that this run allocated on the device. */
typedef struct {
    void *host, *device;
    int64_t bytes;
    int is_packed; /* `host` is a dense copy of the caller's tensor */
} transfer;

typedef struct cuda_call cuda_call;
struct cuda_call {
    /* Generated code knows these first fields, as words. */
    zimt_call call;
    void (*launch_kernel)(cuda_call *, int64_t kernel, int64_t blocks, int64_t threads, int64_t count, const int64_t *);
    void (*multiply)(cuda_call *, const cuda_matmul *);
    int64_t (*read_scalar)(cuda_call *, const void *memory, int64_t bytes);
    void *(*get_scratch)(cuda_call *, int64_t bytes);
    zimt_error *(*fault_record)(cuda_call *);

    zimt_call *outer;
    cuda_device *device;
    void *stream;
    transfer *transfers; /* for each input, and then for each output */
    zimt_error error, *fault;
    words queue, blocks;
    void *scratch, *workspace;
    int64_t scratch_bytes;
    int may_have_failed, depends_on_data;
};

int zimt_cuda_fetch(cuda_call *self, void *host, const void *memory, int64_t bytes);
int zimt_cuda_wait(cuda_call *self);

void zimt_cuda_copy_in(cuda_call *self, zimt_tensor *inputs, int64_t (*strides)[ZIMT_MAX_RANK]);
void *zimt_cuda_place_output(zimt_call *call, int64_t position, const int64_t *sizes);
void zimt_cuda_copy_out(cuda_call *self);

#endif
