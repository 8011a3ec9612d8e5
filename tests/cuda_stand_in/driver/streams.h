// Streams are as lazy as the documentation allows: work runs only when something waits for it.
#pragma once

#include <deque>
#include <vector>

#include "driver/context.h"

namespace stand_in {

struct Capture;
struct Stream;

struct Work {
    enum Kind { kernel, copy, fill, matmul, bookkeeping } kind;
    std::function<void()> run;
    CUfunction function = nullptr;  // of a kernel
};

// A point in a stream's queue. The empty mark is always reached.
struct Mark {
    std::shared_ptr<Stream> stream;
    uint64_t position = 0;

    bool is_reached() const;
    void reach() const;
};

// A point in a capture: the nodes that what comes next depends on.
struct Frontier {
    std::shared_ptr<Capture> capture;
    std::vector<CUgraphNode> nodes;
};

struct Stream : std::enable_shared_from_this<Stream> {
    bool is_blocking = true;  // whether it is ordered with the legacy stream
    std::deque<Work> queue;
    uint64_t submitted = 0, completed = 0;
    Frontier frontier;

    bool is_legacy() const;
    bool is_capturing() const { return frontier.capture != nullptr; }
    Mark end() { return {shared_from_this(), submitted}; }

    // Queues the work, or adds it to the capture.
    void submit(Work);
    void synchronize();
};

Stream &stream_of(CUstream);
const std::vector<std::shared_ptr<Stream>> &all_streams();
void finish_all_streams();

}  // namespace stand_in
