// Shuffles, votes and __syncwarp.
#include <bit>

#include "device/threads.h"

namespace stand_in {
namespace {

enum ShuffleOperand { result, offered, selector, width, shuffle_operand_count };

// A lane whose source lies beyond its segment keeps its own value.
template <Shuffle kind> unsigned source_lane(unsigned lane, unsigned selector, unsigned width) {
    unsigned first = lane & ~(width - 1), last = first + width - 1;
    selector %= warp_size;
    if (kind == Shuffle::index) return first + selector % width;
    if (kind == Shuffle::up) return lane >= first + selector ? lane - selector : lane;
    unsigned source = kind == Shuffle::down ? lane + selector : lane ^ selector;
    return source <= last ? source : lane;
}

template <Shuffle kind> void shuffle(const Lanes &lanes) {
    for (unsigned lane = 0; lane < warp_size; ++lane) {
        Operand *own = lanes[lane];
        if (!own) continue;
        unsigned source = source_lane<kind>(lane, own[selector].r, own[width].r);
        if (!lanes[source])
            fault(CUDA_ERROR_LAUNCH_FAILED, "a shuffle in lane %u reads lane %u, which has exited or is masked out",
                  lane, source);
        own[result] = lanes[source][offered];
    }
}

void ballot(const Lanes &lanes) {
    unsigned votes = 0;
    for (unsigned lane = 0; lane < warp_size; ++lane)
        if (lanes[lane]) votes |= lanes[lane]->r << lane;
    for (Operand *own : lanes)
        if (own) own->r = votes;
}

}  // namespace

extern "C" unsigned long long stand_in_shuffle(Shuffle kind, unsigned mask, unsigned long long bits, int lane,
                                               int segment, int line) {
    static constexpr WarpOperation operations[] = {
        {"__shfl_sync", shuffle<Shuffle::index>},
        {"__shfl_xor_sync", shuffle<Shuffle::butterfly>},
        {"__shfl_up_sync", shuffle<Shuffle::up>},
        {"__shfl_down_sync", shuffle<Shuffle::down>},
    };
    if (!std::has_single_bit(unsigned(segment)) || unsigned(segment) > warp_size)
        fault(CUDA_ERROR_LAUNCH_FAILED, "the shuffle on line %d has width %d", line, segment);
    Operand operands[shuffle_operand_count] = {{0}, {bits}, {unsigned(lane)}, {unsigned(segment)}};
    meet_warp(operations[int(kind)], mask, operands, line);
    return operands[result].l;
}

extern "C" unsigned stand_in_ballot(unsigned mask, bool vote, int line) {
    static constexpr WarpOperation operation{"a vote", ballot};
    Operand votes{vote};
    meet_warp(operation, mask, &votes, line);
    return votes.r;
}

extern "C" void stand_in_sync_warp(unsigned mask, int line) {
    static constexpr WarpOperation operation{"__syncwarp", [](const Lanes &) {}};
    meet_warp(operation, mask, nullptr, line);
}

}  // namespace stand_in
