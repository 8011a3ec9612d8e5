// Stream capture, and what may not happen during it.
#pragma once

#include <thread>

#include "driver/streams.h"

namespace stand_in {

struct Capture {
    CUgraph graph;
    const Stream *origin;
    CUstreamCaptureMode mode;
    std::thread::id thread;
    bool is_spoiled = false, is_closed = false;

    // Refuses the call that broke a rule, and invalidates the capture.
    [[noreturn]] void spoil(CUresult, const char *reason);
};

void capture_work(Frontier &, Work);
void join_capture(Stream &, const Frontier &recorded);
void close_capture(std::shared_ptr<Capture>);
std::shared_ptr<Capture> capture_of_a_blocking_stream();

// For the calls that the documentation names potentially unsafe, as a graph would not repeat them.
void refuse_during_strict_capture();

}  // namespace stand_in
