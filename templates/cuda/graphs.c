/* Launches a queue of steps. A run of steps that comes a second time becomes a CUDA graph, which is replayed from
 * then on, with new arguments for those kernels whose arguments differ. */
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { MATMUL_WORDS = sizeof(cuda_matmul) / sizeof(int64_t) };

struct replay {
    void *graph, *executable;
    void **nodes; /* of each kernel, at the position of its step */
    int64_t words;
    int64_t steps[];
};

#define STEP(words, at) ((const cuda_step *)((words) + (at)))
#define FOR_EACH_STEP(at, steps, end) for (int64_t at = 0; at < (end); at += STEP(steps, at)->words)

/* Launches the kernel, or with an executable graph gives its node these arguments. */
static int use_kernel(cuda_device *device, const cuda_step *step, void *stream, void *executable, void *node,
                      zimt_error *error) {
    int64_t count = step->words - STEP_WORDS;
    void *function = device->kernels[step->kernel], *arguments[count + 1];
    for (int64_t at = 0; at < count; at++) arguments[at] = (int64_t *)(step + 1) + at;
    unsigned blocks = (unsigned)step->blocks, threads = (unsigned)step->threads;
    if (!executable)
        return CUDA(error, cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, NULL);
    nv_kernel_node updated = {function, blocks, 1, 1, threads, 1, 1, 0, arguments, NULL, NULL, NULL};
    return CUDA(error, cuGraphExecKernelNodeSetParams_v2, executable, node, &updated);
}

static int launch(cuda_device *device, const cuda_step *step, void *stream, zimt_error *error) {
    if (step->kernel >= 0) return use_kernel(device, step, stream, NULL, NULL, error);
    void *workspace = (void *)((const int64_t *)(step + 1))[MATMUL_WORDS];
    return zimt_cuda_multiply(device, (const cuda_matmul *)(step + 1), workspace, stream, error);
}

static int launch_each(cuda_device *device, const int64_t *steps, int64_t words, void *stream, zimt_error *error) {
    FOR_EACH_STEP (at, steps, words)
        if (!launch(device, STEP(steps, at), stream, error)) return 0;
    return 1;
}

/* Whether only the arguments of kernels differ. */
static int fits(const replay *known, const int64_t *steps, int64_t words) {
    if (known->words != words) return 0;
    FOR_EACH_STEP (at, steps, words) {
        int64_t fixed = STEP(steps, at)->kernel >= 0 ? STEP_WORDS : STEP(steps, at)->words;
        if (memcmp(known->steps + at, steps + at, (size_t)fixed * sizeof *steps)) return 0;
    }
    return 1;
}

void zimt_cuda_drop_replay(replay *old, zimt_error *error) {
    if (!old) return;
    if (old->executable) CUDA(error, cuGraphExecDestroy, old->executable);
    if (old->graph) CUDA(error, cuGraphDestroy, old->graph);
    free(old);
}

static replay *remember(const int64_t *steps, int64_t words) {
    size_t bytes = (size_t)words * sizeof *steps;
    replay *fresh = calloc(1, sizeof *fresh + 2 * bytes);
    if (!fresh) return NULL;
    fresh->words = words;
    fresh->nodes = (void **)(fresh->steps + words);
    memcpy(fresh->steps, steps, bytes);
    return fresh;
}

static int capture_step(cuda_device *device, replay *into, int64_t at, zimt_error *error) {
    int status;
    void *const *last;
    const void *edges;
    size_t count;
    if (!launch(device, STEP(into->steps, at), device->capturing, error) ||
        !CUDA(error, cuStreamGetCaptureInfo_v3, device->capturing, &status, NULL, NULL, &last, &edges, &count))
        return 0;
    into->nodes[at] = count ? last[0] : NULL;
    return 1;
}

static int capture(cuda_device *device, replay *into, zimt_error *error) {
    if (!device->capturing && !CUDA(error, cuStreamCreate, &device->capturing, NV_CU_STREAM_NON_BLOCKING)) return 0;
    if (!CUDA(error, cuStreamBeginCapture_v2, device->capturing, NV_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) return 0;
    FOR_EACH_STEP (at, into->steps, into->words)
        if (!capture_step(device, into, at, error)) break;
    return CUDA(error, cuStreamEndCapture, device->capturing, &into->graph) && error->status == ZIMT_OK &&
           CUDA(error, cuGraphInstantiateWithFlags, &into->executable, into->graph, 0);
}

static int bring_up_to_date(cuda_device *device, replay *known, const int64_t *steps, zimt_error *error) {
    FOR_EACH_STEP (at, steps, known->words) {
        size_t bytes = (size_t)STEP(steps, at)->words * sizeof *steps;
        if (!memcmp(known->steps + at, steps + at, bytes)) continue;
        memcpy(known->steps + at, steps + at, bytes);
        if (known->executable && !use_kernel(device, STEP(steps, at), NULL, known->executable, known->nodes[at], error))
            return 0;
    }
    return known->executable || capture(device, known, error);
}

static int run_steps(cuda_device *device, const int64_t *steps, int64_t words, void *stream, zimt_error *error) {
    if (!words || STEP(steps, 0)->words == words) return launch_each(device, steps, words, stream, error);
    replay **list = device->replays;
    int position = 0;
    while (position < MAX_REPLAYS - 1 && list[position] && !fits(list[position], steps, words)) position++;
    replay *chosen = list[position];
    int launched;
    if (chosen && fits(chosen, steps, words)) {
        launched =
            bring_up_to_date(device, chosen, steps, error) && CUDA(error, cuGraphLaunch, chosen->executable, stream);
    } else {
        zimt_cuda_drop_replay(chosen, error);
        chosen = remember(steps, words);
        launched = launch_each(device, steps, words, stream, error);
    }
    if (launched && chosen) {
        memmove(list + 1, list, (size_t)position * sizeof *list);
        list[0] = chosen;
    } else {
        zimt_cuda_drop_replay(chosen, error);
        memmove(list + position, list + position + 1, (size_t)(MAX_REPLAYS - 1 - position) * sizeof *list);
        list[MAX_REPLAYS - 1] = NULL;
    }
    return launched;
}

static int run_queue(cuda_device *device, const int64_t *queue, int64_t words, void *stream, zimt_error *error) {
    int64_t start = 0;
    FOR_EACH_STEP (at, queue, words) {
        if (STEP(queue, at)->kernel != LOOSE_PRODUCT) continue;
        if (!run_steps(device, queue + start, at - start, stream, error) ||
            !launch(device, STEP(queue, at), stream, error))
            return 0;
        start = at + STEP(queue, at)->words;
    }
    return run_steps(device, queue + start, words - start, stream, error);
}

int zimt_cuda_submit(cuda_device *device, const int64_t *queue, int64_t words, int may_replay, void *stream,
                     zimt_error *error) {
    if (!words) return 1;
    pthread_mutex_lock(&device->lock);
    int submitted = (may_replay ? run_queue : launch_each)(device, queue, words, stream, error);
    pthread_mutex_unlock(&device->lock);
    return submitted;
}
