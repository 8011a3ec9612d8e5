// Allocations have their addresses from the call on, but may be accessed only while their streams have them live.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stand_in {

// Whether the bytes lie inside one allocation that the host has not freed.
bool is_allocated(uint64_t address, size_t bytes);

}  // namespace stand_in
