// The stand-in's "cubin": this header, then a shared object for the host.
#pragma once

#include <cstdint>

namespace stand_in {

struct ImageHeader {
    char signature[32] = "stand-in " STAND_IN_DIGEST;  // an image fits only the build that made it
    uint64_t architecture = 0;
    uint64_t bytes = 0;
};

}  // namespace stand_in
