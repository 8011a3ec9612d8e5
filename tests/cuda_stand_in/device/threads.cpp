// One block runs at a time, and in it one warp, as far as it can get: to a barrier or to its end. Blocks, warps and
// lanes take their turns in scrambled orders, which are the same in every run.
//
// A fiber calls one thread after another, so a thread that never waits costs a call. A thread that waits keeps the
// fiber, and another fiber carries on with the threads that have not started.
#include "device/threads.h"

#include <bit>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "device/fiber.h"
#include "device/memory.h"

stand_in::Place stand_in_place;
void *stand_in_dynamic_shared;

namespace stand_in {
namespace {

struct Thread {
    Index index;
    Fiber *fiber;
    int line;  // where it waits
    const WarpOperation *operation;
    unsigned mask;
    Operand *operands;
    AsyncCopies copies;
};

// Sets of lanes. A live lane is running, ready, at the barrier or at a warp operation.
struct Warp {
    Thread *lanes;
    unsigned unstarted, live, ready, at_barrier;
};

// Visits 0 .. count - 1 from near the end, by a stride that has no factor in common with the count.
class Scrambled {
  public:
    explicit Scrambled(uint64_t count) : count(count), stride(count * 5 / 8 + 1) {
        while (std::gcd(stride, count) != 1) ++stride;
    }
    uint64_t next() { return position = (position + stride) % count; }

  private:
    uint64_t count, stride, position = 0;
};

const Kernel *kernel;
const Operand *arguments;
std::array<Thread, Fiber::max_count> threads;
std::array<Fiber, Fiber::max_count> fibers;
size_t started_fibers;
std::vector<Fiber *> idle_fibers;

Warp *warp;
Thread *thread;
Fiber *fiber;  // null while the scheduler runs
int first_lane;
std::optional<Failure> failure;

unsigned bit_of(const Thread &lane) { return 1u << (&lane - warp->lanes); }

// Lanes go downwards from one that changes with every turn of a warp.
Thread &take_lane(unsigned &lanes) {
    int lane = (31 - std::countl_zero(std::rotr(lanes, first_lane)) + first_lane) % warp_size;
    lanes &= ~(1u << lane);
    stand_in_place.thread = warp->lanes[lane].index;
    return warp->lanes[lane];
}

[[noreturn]] void run_unstarted_threads() {
    for (;;) {
        while (warp->unstarted) {
            thread = &take_lane(warp->unstarted);
            kernel->enter(arguments);
            thread->copies.pending.clear();
            warp->live &= ~bit_of(*thread);
        }
        idle_fibers.push_back(fiber);
        fiber->suspend();
    }
}

Fiber *take_idle_fiber() {
    if (idle_fibers.empty()) {
        fibers[started_fibers].start(started_fibers, run_unstarted_threads);
        return &fibers[started_fibers++];
    }
    Fiber *idle = idle_fibers.back();
    idle_fibers.pop_back();
    return idle;
}

void resume(Fiber *next) {
    fiber = next;
    next->resume();
    fiber = nullptr;
    if (failure) throw *std::exchange(failure, std::nullopt);
}

void wait_on(int line) {
    thread->line = line;
    thread->fiber = fiber;
    fiber->suspend();
}

// Completes the operation that this lane waits at, if all that it waits for are there.
void try_to_complete(const Thread &leader, unsigned waiting) {
    unsigned expected = leader.mask & warp->live;
    if (expected & ~waiting) return;
    Lanes operands{};
    for (unsigned rest = expected; rest; rest &= rest - 1) {
        const Thread &lane = warp->lanes[std::countr_zero(rest)];
        if (lane.operation != leader.operation || lane.mask != leader.mask || lane.line != leader.line) return;
        operands[std::countr_zero(rest)] = lane.operands;
    }
    if (leader.operation->needs_whole_warp && expected != all_lanes)
        fault(CUDA_ERROR_LAUNCH_FAILED, "%s on line %d needs 32 lanes, but the live ones are %#x",
              leader.operation->name, leader.line, expected);
    leader.operation->complete(operands);
    warp->ready |= expected;
}

void run_warp() {
    first_lane = (first_lane + 11) % warp_size;
    while (warp->unstarted) resume(take_idle_fiber());
    for (;;) {
        while (warp->ready) {
            thread = &take_lane(warp->ready);
            resume(thread->fiber);
        }
        unsigned waiting = warp->live & ~warp->at_barrier;
        if (!waiting) return;
        for (unsigned rest = waiting; rest && !warp->ready;) try_to_complete(*(thread = &take_lane(rest)), waiting);
        if (!warp->ready)
            fault(CUDA_ERROR_LAUNCH_FAILED, "%s on line %d is not reached by all live lanes of its mask %#x",
                  thread->operation->name, thread->line, thread->mask);
    }
}

// Returns whether any thread was waiting.
bool release_barrier(std::span<Warp> warps) {
    std::optional<int> line;
    for (Warp &each : warps) {
        for (unsigned rest = each.at_barrier; rest; rest &= rest - 1) {
            int own_line = each.lanes[std::countr_zero(rest)].line;
            if (line.value_or(own_line) != own_line)
                fault(CUDA_ERROR_LAUNCH_FAILED,
                      "__syncthreads on line %d is not reached by all live threads: some wait on line %d", *line,
                      own_line);
            line = own_line;
        }
        each.ready = std::exchange(each.at_barrier, 0);
    }
    return line.has_value();
}

void run_block(std::span<Warp> warps, unsigned thread_count, Scrambled &order) {
    for (unsigned i = 0; i < warps.size(); ++i) {
        unsigned present = all_lanes >> (warp_size - std::min(warp_size, thread_count - i * warp_size));
        warps[i] = {.lanes = &threads[i * warp_size], .unstarted = present, .live = present, .ready = 0,
                    .at_barrier = 0};
    }
    do {
        for (size_t turn = 0; turn < warps.size(); ++turn) {
            warp = &warps[order.next()];
            run_warp();
        }
        order.next();  // another warp leads the next round
    } while (release_barrier(warps));
}

Index index_in(Index size, uint64_t number) {
    return {unsigned(number % size.x), unsigned(number / size.x % size.y), unsigned(number / size.x / size.y)};
}

std::span<SharedArray> shared_arrays(const Program &program) { return {program.shared_begin, program.shared_end}; }

// Returns the arrays, which are far enough apart for an overrun to hit none.
std::vector<std::span<char>> place_shared_memory(const Grid &grid) {
    constexpr size_t gap = 1 << 16;
    static std::vector<std::span<char>> placed;
    for (auto array : placed) forbid(array.data(), array.size());
    placed.clear();
    char *next = shared_window() + gap;
    auto place = [&](size_t bytes) {
        placed.emplace_back(next, bytes);
        permit(next, bytes);
        return std::exchange(next, next + (bytes / gap + 2) * gap);
    };
    stand_in_dynamic_shared = place(grid.dynamic_shared_bytes);
    for (SharedArray &array : shared_arrays(*grid.program))
        if (!strcmp(array.kernel, grid.kernel->name)) array.address = place(array.bytes);
    return placed;
}

}  // namespace

size_t static_shared_bytes(const Program &program, const Kernel &owner) {
    size_t bytes = 0;
    for (const SharedArray &array : shared_arrays(program))
        if (!strcmp(array.kernel, owner.name)) bytes += array.bytes;
    return bytes;
}

void run_grid(const Grid &grid, const Operand *kernel_arguments) {
    arguments = kernel_arguments;
    started_fibers = 0;  // a fault may have left some in the middle of a thread
    first_lane = 0;
    idle_fibers.clear();
    set_running_image(grid.program->image_begin, grid.program->image_end);
    stand_in_place.grid_size = grid.blocks;
    stand_in_place.block_size = grid.threads;

    unsigned thread_count = grid.threads.x * grid.threads.y * grid.threads.z;
    for (unsigned i = 0; i < thread_count; ++i) {
        threads[i].index = index_in(grid.threads, i);
        threads[i].copies.pending.clear();
    }
    std::vector<Warp> warps((thread_count + warp_size - 1) / warp_size);
    auto shared_memory = place_shared_memory(grid);
    uint64_t block_count = uint64_t(grid.blocks.x) * grid.blocks.y * grid.blocks.z;
    Scrambled block_order(block_count), warp_order(warps.size());
    kernel = grid.kernel;
    for (uint64_t turn = 0; turn < block_count; ++turn) {
        stand_in_place.block = index_in(grid.blocks, block_order.next());
        for (auto array : shared_memory) poison(array.data(), array.size());
        run_block(warps, thread_count, warp_order);
    }
    kernel = nullptr;
}

void fault(CUresult code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    Failure found{code, format_list(format, values)};
    va_end(values);
    if (const Kernel *failed = std::exchange(kernel, nullptr)) {
        auto [t, b] = std::pair(stand_in_place.thread, stand_in_place.block);
        found.message += formatted(" (kernel %s, block %u,%u,%u, thread %u,%u,%u)", failed->name, b.x, b.y, b.z, t.x,
                                   t.y, t.z);
    }
    if (!fiber) throw found;
    failure = std::move(found);  // an exception cannot unwind through the kernel
    fiber->suspend();
    __builtin_unreachable();
}

void meet_warp(const WarpOperation &operation, unsigned mask, Operand *operands, int line) {
    if (!(mask & bit_of(*thread)))
        fault(CUDA_ERROR_LAUNCH_FAILED, "%s on line %d is called by a lane outside its mask", operation.name, line);
    thread->operation = &operation;
    thread->mask = mask;
    thread->operands = operands;
    wait_on(line);
}

AsyncCopies &async_copies_of_this_thread() { return thread->copies; }

extern "C" void stand_in_sync_threads(int line) {
    warp->at_barrier |= bit_of(*thread);
    wait_on(line);
}

extern "C" void stand_in_trap() { fault(CUDA_ERROR_LAUNCH_FAILED, "__trap"); }

}  // namespace stand_in
