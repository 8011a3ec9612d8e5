/* The driver, its memory pools, and a program's kernels and weights on the GPU. */
#include <dlfcn.h>
#include <stdlib.h>

#include "internal.h"

static const unsigned long long IDLE_POOL_BYTES = 4ULL << 30;

cuda_driver zimt_cuda_driver;
static cuda_driver *const driver = &zimt_cuda_driver;

int zimt_cuda_report(zimt_error *error, int64_t status, int64_t first, int64_t second) {
    if (error->status == ZIMT_OK) *error = (zimt_error){status, {first, second}};
    return 0;
}

int zimt_cuda_check(zimt_error *error, const char *function, int result) {
    const char *reason;
    if (!result) return 1;
    if (driver->cuGetErrorString(result, &reason)) reason = "an unknown error";
    return zimt_cuda_report(error, ZIMT_DEVICE_FAULT, (intptr_t)function, (intptr_t)reason);
}

static int lacking(zimt_error *error, const char *what, const char *why) {
    return zimt_cuda_report(error, ZIMT_NO_DEVICE, (intptr_t)what, (intptr_t)why);
}

static int make_pools(int ordinal, zimt_error *error) {
    nv_pool_properties properties = {
        NV_CU_MEM_ALLOCATION_TYPE_PINNED, 0, {NV_CU_MEM_LOCATION_TYPE_DEVICE, ordinal}, 0, {0}};
    unsigned long long kept = IDLE_POOL_BYTES;
    int made = 1;
    for (void **pool = driver->pools; made && pool < driver->pools + POOLS; pool++)
        made = (*pool || CUDA(error, cuMemPoolCreate, pool, &properties)) &&
               CUDA(error, cuMemPoolSetAttribute, *pool, NV_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
    return made;
}

static int open_driver(zimt_error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return lacking(error, "there is no NVIDIA driver on this machine", "libcuda.so.1 was not found");
#define FIND(result, name, ...)                             \
    if (!(*(void **)&driver->name = dlsym(library, #name))) \
        return lacking(error, "the NVIDIA driver is too old", #name " is missing");
    NVIDIA_DRIVER(FIND)
    int gpu, major, minor;
    if (!CUDA(error, cuInit, 0) || !CUDA(error, cuDeviceGet, &gpu, 0)) {
        *error = (zimt_error){ZIMT_NO_DEVICE, {(intptr_t)"there is no usable NVIDIA GPU", error->values[1]}};
        return 0;
    }
    if (!CUDA(error, cuDeviceGetAttribute, &major, NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu) ||
        !CUDA(error, cuDeviceGetAttribute, &minor, NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu) ||
        !CUDA(error, cuDevicePrimaryCtxRetain, &driver->context, gpu) || !zimt_cuda_enter(error))
        return 0;
    int has_pools = make_pools(0, error);
    if (zimt_cuda_leave(error) && has_pools) driver->architecture = 10 * major + minor;
    return driver->architecture;
}

int64_t zimt_cuda_architecture(int64_t *architecture, zimt_error *error) {
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    *error = (zimt_error){0};
    pthread_mutex_lock(&opening);
    if (!driver->architecture) open_driver(error);
    *architecture = driver->architecture;
    pthread_mutex_unlock(&opening);
    return error->status;
}

int zimt_cuda_enter(zimt_error *error) { return CUDA(error, cuCtxPushCurrent_v2, driver->context); }

int zimt_cuda_leave(zimt_error *error) {
    void *left;
    return CUDA(error, cuCtxPopCurrent_v2, &left);
}

static int empty_pools(zimt_error *error) {
    int emptied = CUDA(error, cuCtxSynchronize, );
    for (int pool = 0; emptied && pool < POOLS; pool++) emptied = CUDA(error, cuMemPoolTrimTo, driver->pools[pool], 0);
    return emptied;
}

/* From a pool, or else for good. */
static int try_allocating(nv_address *memory, int pool, size_t bytes, void *stream) {
    if (pool == POOLS) return driver->cuMemAlloc_v2(memory, bytes);
    return driver->cuMemAllocFromPoolAsync(memory, bytes, driver->pools[pool], stream);
}

void *zimt_cuda_allocate(int pool, int64_t bytes, void *stream, zimt_error *error) {
    nv_address memory = 0;
    size_t size = bytes ? (size_t)bytes : 1;
    int result =
        bytes < 0 || bytes > INT64_MAX / 4 ? NV_CUDA_ERROR_OUT_OF_MEMORY : try_allocating(&memory, pool, size, stream);
    if (result == NV_CUDA_ERROR_OUT_OF_MEMORY && size <= INT64_MAX / 4 && empty_pools(error))
        result = try_allocating(&memory, pool, size, stream);
    if (result == NV_CUDA_ERROR_OUT_OF_MEMORY) zimt_cuda_report(error, ZIMT_NO_MEMORY, bytes, 0);
    return zimt_cuda_check(error, "allocating on the GPU", result) ? (void *)memory : NULL;
}

/* The functions of a zimt_device. */

static void release_result(zimt_device *device, void *memory, void *stream) {
    zimt_error unheard = {0}; /* a broken context shows in the next run */
    (void)device;
    if (!zimt_cuda_enter(&unheard)) return;
    if ((intptr_t)stream == ZIMT_ANY_STREAM) stream = NULL, CUDA(&unheard, cuCtxSynchronize, );
    CUDA(&unheard, cuMemFreeAsync, (nv_address)memory, stream);
    zimt_cuda_leave(&unheard);
}

static int64_t order_streams(zimt_device *device, void *waiting, void *stream, zimt_error *error) {
    void *event;
    (void)device, *error = (zimt_error){0};
    if (!zimt_cuda_enter(error)) return error->status;
    if (CUDA(error, cuEventCreate, &event, NV_CU_EVENT_DISABLE_TIMING)) {
        if (CUDA(error, cuEventRecord, event, stream)) CUDA(error, cuStreamWaitEvent, waiting, event, 0);
        CUDA(error, cuEventDestroy_v2, event);
    }
    zimt_cuda_leave(error);
    return error->status;
}

static int64_t read_back(zimt_device *device, void *host, const void *memory, int64_t bytes, void *stream,
                         zimt_error *error) {
    (void)device, *error = (zimt_error){0};
    if (!zimt_cuda_enter(error)) return error->status;
    if (!bytes || CUDA(error, cuMemcpyDtoHAsync_v2, host, (nv_address)memory, (size_t)bytes, stream))
        CUDA(error, cuStreamSynchronize, stream);
    zimt_cuda_leave(error);
    return error->status;
}

static int load_kernels(cuda_device *self, const zimt_cuda_code *code, zimt_error *error) {
    int result = NV_CUDA_ERROR_NO_BINARY_FOR_GPU, count = 0;
    for (const void *const *cubin = code->cubins; *cubin && result == NV_CUDA_ERROR_NO_BINARY_FOR_GPU; cubin++)
        result = driver->cuModuleLoadData(&self->module, *cubin);
    if (result) self->module = NULL;
    if (result == NV_CUDA_ERROR_NO_BINARY_FOR_GPU)
        return lacking(error, "the kernels were compiled for another GPU", "export again with this one's --arch");
    while (code->kernels[count]) count++;
    if (!zimt_cuda_check(error, "cuModuleLoadData", result)) return 0;
    if (!(self->kernels = calloc((size_t)count + 1, sizeof(void *))))
        return zimt_cuda_report(error, ZIMT_NO_MEMORY, count * (int64_t)sizeof(void *), 0);
    while (count--)
        if (!CUDA(error, cuModuleGetFunction, &self->kernels[count], self->module, code->kernels[count])) return 0;
    return 1;
}

int64_t zimt_cuda_open(zimt_device **device, const zimt_cuda_code *code, void **weights, int64_t weight_bytes,
                       zimt_error *error) {
    int64_t architecture;
    *device = NULL;
    if (zimt_cuda_architecture(&architecture, error)) return error->status;
    cuda_device *self = calloc(1, sizeof *self);
    if (!self) return zimt_cuda_report(error, ZIMT_NO_MEMORY, sizeof *self, 0), error->status;
    self->device = (zimt_device){sizeof self->device, release_result, order_streams, read_back};
    self->entry = code->entry;
    self->weight_bytes = weight_bytes;
    pthread_mutex_init(&self->lock, NULL);
    if (zimt_cuda_enter(error)) {
        if (load_kernels(self, code, error) && weight_bytes)
            self->weights = zimt_cuda_allocate(POOLS, weight_bytes, NULL, error);
        zimt_cuda_leave(error);
    }
    *weights = self->weights;
    if (error->status) zimt_cuda_close(&self->device);
    else *device = &self->device;
    return error->status;
}

int64_t zimt_cuda_upload(void *memory, const void *host, int64_t bytes, zimt_error *error) {
    *error = (zimt_error){0};
    if (!bytes || !zimt_cuda_enter(error)) return error->status;
    if (CUDA(error, cuMemcpyHtoDAsync_v2, (nv_address)memory, host, (size_t)bytes, NULL))
        CUDA(error, cuStreamSynchronize, NULL);
    zimt_cuda_leave(error);
    return error->status;
}

void zimt_cuda_close(zimt_device *device) {
    cuda_device *self = (cuda_device *)device;
    zimt_error unheard = {0};
    if (!self) return;
    if (zimt_cuda_enter(&unheard)) {
        CUDA(&unheard, cuCtxSynchronize, ); /* its kernels may still be running */
        for (int at = 0; at < MAX_REPLAYS; at++) zimt_cuda_drop_replay(self->replays[at], &unheard);
        for (int at = 0; at < MAX_PLANS; at++) zimt_cuda_drop_plan(self->plans[at], &unheard);
        if (self->capturing) CUDA(&unheard, cuStreamDestroy_v2, self->capturing);
        if (self->weights) CUDA(&unheard, cuMemFree_v2, (nv_address)self->weights);
        if (self->module) CUDA(&unheard, cuModuleUnload, self->module);
        zimt_cuda_leave(&unheard);
    }
    pthread_mutex_destroy(&self->lock);
    free(self->kernels);
    free(self);
}
