// The one device and its primary context.
#pragma once

#include <optional>

#include "driver/api.h"

namespace stand_in {

constexpr int max_threads_per_block = 1024, max_block_depth = 64;
constexpr int max_grid_width = 0x7fffffff, max_grid_height_and_depth = 65535;
constexpr int default_shared_bytes = 48 << 10;

int device_architecture();  // 90 for sm_90
int max_shared_bytes();
size_t device_capacity();

// After a fault the device runs nothing more, and every call that needs the context fails with it.
extern std::optional<Failure> device_failure;

void require_working_context();

// Runs the body of a driver function that needs a current context.
CUresult in_context(const char *function, const std::function<void()> &body);

template <class T> T &output(T *pointer) {
    require(pointer, CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
    return *pointer;
}

}  // namespace stand_in
