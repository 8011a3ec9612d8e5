#pragma once

#include "device/abi.h"
#include "driver/streams.h"

namespace stand_in {

// Checks a launch against the limits, and copies its arguments.
Work prepare_launch(CUfunction, Index blocks, Index threads, unsigned dynamic_shared_bytes, void **arguments,
                    void **extra);

}  // namespace stand_in
