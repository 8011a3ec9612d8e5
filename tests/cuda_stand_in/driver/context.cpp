#include "driver/context.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdio>
#include <vector>

#include "device/memory.h"

using namespace stand_in;

namespace {

bool is_initialized, was_forked;
int retain_count;
const auto primary_context = reinterpret_cast<CUcontext>(&retain_count);
thread_local std::vector<CUcontext> context_stack;

void require_initialized() {
    require(is_initialized && !was_forked, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded in this process");
}

CUresult initialized_call(const char *function, const std::function<void()> &body) {
    return CUresult(locked_call(function, [&] {
        require_initialized();
        body();
    }));
}

void check_device(CUdevice device) { require(device == 0, CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device); }

void check_context(CUcontext context) {
    require(context == primary_context, CUDA_ERROR_INVALID_CONTEXT, "this is not the device's context");
}

// Programs link to nothing: they find the device's functions in the global scope.
void export_device_functions() {
    Dl_info library;
    dladdr(&retain_count, &library);
    dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

int attribute_value(CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return device_architecture() / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return device_architecture() % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return device_architecture() >= 90 ? 132 : 108;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return max_threads_per_block;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return max_block_depth;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return max_grid_width;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return max_grid_height_and_depth;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return default_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return max_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return max_shared_bytes() + 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 65536;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return (device_architecture() >= 90 ? 50 : 40) << 20;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return 1;
    default: throw Failure{CUDA_ERROR_INVALID_VALUE, formatted("the stand-in lacks attribute %d", attribute)};
    }
}

}  // namespace

namespace stand_in {

std::optional<Failure> device_failure;

int device_architecture() { return setting("CUDA_STAND_IN_ARCH", 90); }
int max_shared_bytes() { return (device_architecture() >= 90 ? 227 : 163) << 10; }
size_t device_capacity() { return setting("CUDA_STAND_IN_MEMORY", 16ll << 30); }

void require_working_context() {
    require_initialized();
    require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    require(retain_count > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the primary context is not retained");
    if (device_failure) throw *device_failure;
}

CUresult in_context(const char *function, const std::function<void()> &body) {
    return CUresult(locked_call(function, [&] {
        require_working_context();
        body();
    }));
}

}  // namespace stand_in

CUresult cuInit(unsigned flags) {
    if (setting("CUDA_STAND_IN_NO_DEVICE", 0)) return CUDA_ERROR_NO_DEVICE;
    return CUresult(locked_call(__func__, [&] {
        require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be zero");
        require(!was_forked, CUDA_ERROR_NOT_INITIALIZED, "the process was forked after cuInit");
        if (is_initialized) return;
        map_address_space();
        export_device_functions();
        pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
        is_initialized = true;
    }));
}

CUresult cuDriverGetVersion(int *version) {
    return CUresult(locked_call(__func__, [&] { output(version) = setting("CUDA_STAND_IN_VERSION", CUDA_VERSION); }));
}

CUresult cuDeviceGetCount(int *devices) {
    return initialized_call(__func__, [&] { output(devices) = 1; });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    return initialized_call(__func__, [&] {
        check_device(ordinal);
        output(device) = ordinal;
    });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    return initialized_call(__func__, [&] {
        check_device(device);
        snprintf(&output(name), length, "Stand-in sm_%d", device_architecture());
    });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    return initialized_call(__func__, [&] {
        check_device(device);
        output(value) = attribute_value(attribute);
    });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return initialized_call(__func__, [&] {
        check_device(device);
        output(context) = primary_context;
        ++retain_count;
    });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return initialized_call(__func__, [&] {
        check_device(device);
        require(retain_count > 0, CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
        if (--retain_count == 0) device_failure.reset();
    });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    return initialized_call(__func__, [&] { output(context) = context_stack.empty() ? nullptr : primary_context; });
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return initialized_call(__func__, [&] {
        if (context) check_context(context);
        if (!context_stack.empty()) context_stack.pop_back();
        if (context) context_stack.push_back(context);
    });
}

CUresult cuCtxPushCurrent(CUcontext context) {
    return initialized_call(__func__, [&] {
        check_context(context);
        context_stack.push_back(context);
    });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    return initialized_call(__func__, [&] {
        require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
        if (context) *context = context_stack.back();
        context_stack.pop_back();
    });
}
