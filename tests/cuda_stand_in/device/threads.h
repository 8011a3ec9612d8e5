// Runs the threads of a grid, and lets them wait for each other.
#pragma once

#include <array>
#include <vector>

#include "device/abi.h"
#include "driver/api.h"

namespace stand_in {

constexpr unsigned warp_size = 32, all_lanes = ~0u;

struct Grid {
    const Program *program;
    const Kernel *kernel;
    Index blocks, threads;
    size_t dynamic_shared_bytes;
};

void run_grid(const Grid &, const Operand *arguments);
size_t static_shared_bytes(const Program &, const Kernel &);

// Ends the work that the device is running, from inside a thread or from outside.
[[noreturn, gnu::format(printf, 2, 3)]] void fault(CUresult, const char *format, ...);

// The operands of the lanes that met at a warp operation; null for the other lanes.
using Lanes = std::array<Operand *, warp_size>;

struct WarpOperation {
    const char *name;
    void (*complete)(const Lanes &);
    bool needs_whole_warp = false;
};

// Returns when the live lanes of the mask have all arrived and the operation is complete.
void meet_warp(const WarpOperation &, unsigned mask, Operand *operands, int line);

struct AsyncCopies {
    struct Copy {
        char *destination;
        std::array<char, 16> data;
        size_t group;
    };
    std::vector<Copy> pending;
    size_t committed_groups = 0;
};

AsyncCopies &async_copies_of_this_thread();

}  // namespace stand_in
