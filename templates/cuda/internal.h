/* What the parts of the CUDA host share. */
#ifndef ZIMT_CUDA_INTERNAL_H
#define ZIMT_CUDA_INTERNAL_H

#include <pthread.h>

#include "nvidia.h"
#include "zimt_cuda.h"

#define NVIDIA_FIELD(result, name, ...) result (*name)(__VA_ARGS__);

enum { TEMPORARIES, RESULTS, POOLS }; /* apart, so that temporaries get the same addresses from call to call */
enum { MAX_REPLAYS = 64, MAX_PLANS = 256, WORKSPACE_BYTES = 32 << 20 };

typedef struct {
    NVIDIA_DRIVER(NVIDIA_FIELD)
    void *context, *pools[POOLS];
    int architecture;
} cuda_driver;

extern cuda_driver zimt_cuda_driver;

typedef struct replay replay;
typedef struct plan plan;

typedef struct {
    zimt_device device;
    void (*entry)(zimt_call *call);
    void *module, **kernels;
    char *weights;
    int64_t weight_bytes;
    pthread_mutex_t lock; /* for what follows */
    void *capturing;      /* a stream that nothing runs on */
    replay *replays[MAX_REPLAYS]; /* the latest first */
    plan *plans[MAX_PLANS];
    int64_t plan_count;
} cuda_device;

typedef struct {
    int64_t start;
    int64_t leading; /* the step, in elements, along the axis that is not contiguous */
    int64_t batch_step;
    int64_t transposed; /* contiguous down its columns */
} cuda_matrix;

/* result = left @ right + bias, for row-major matrices. */
typedef struct {
    int64_t batch, rows, depth, columns;
    int64_t dtype, result_dtype, tf32;
    cuda_matrix left, right, result;
    int64_t bias; /* may be 0 */
} cuda_matmul;

/* A launch that waits in a queue. A kernel's arguments follow it, and after a product come its cuda_matmul and the
 * address of its workspace. */
typedef struct {
    int64_t words;  /* with those that follow */
    int64_t kernel; /* a number, or one of these two */
    int64_t blocks, threads;
} cuda_step;

/* A loose product reads or writes the caller's memory, so it stays outside graphs, where its pointers can change. */
enum { PRODUCT = -1, LOOSE_PRODUCT = -2, STEP_WORDS = sizeof(cuda_step) / sizeof(int64_t) };

/* Each of these gives whether it succeeded, and keeps the first fault in `error`. */
int zimt_cuda_report(zimt_error *error, int64_t status, int64_t first, int64_t second);
int zimt_cuda_check(zimt_error *error, const char *function, int result);
#define CUDA(error, function, ...) zimt_cuda_check(error, #function, zimt_cuda_driver.function(__VA_ARGS__))

int zimt_cuda_enter(zimt_error *error); /* makes the context current */
int zimt_cuda_leave(zimt_error *error);
void *zimt_cuda_allocate(int pool, int64_t bytes, void *stream, zimt_error *error);

int zimt_cuda_submit(cuda_device *device, const int64_t *queue, int64_t words, int may_replay, void *stream,
                     zimt_error *error);
int zimt_cuda_multiply(cuda_device *device, const cuda_matmul *product, void *workspace, void *stream,
                       zimt_error *error);
void zimt_cuda_drop_replay(replay *old, zimt_error *error);
void zimt_cuda_drop_plan(plan *old, zimt_error *error);

#endif
