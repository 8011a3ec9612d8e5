#pragma once

#include "device/abi.h"
#include "driver/streams.h"

namespace stand_in {

// Checks a launch against the limits, and copies its arguments.
Work prepare_launch(CUfunction, Index blocks, Index threads, unsigned dynamic_shared_bytes, void **arguments,
                    void **extra);

// A graph does not keep the modules of its kernels loaded.
void require_loaded(CUfunction);

}  // namespace stand_in
