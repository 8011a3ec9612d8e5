#include "driver/streams.h"

#include "driver/capture.h"

using namespace stand_in;

namespace {

struct Event {
    Mark mark;
    Frontier frontier;  // if it was last recorded in a capture
};

Handles<CUstream, Stream> streams("stream");
Handles<CUevent, Event> events("event");
const auto legacy = std::make_shared<Stream>();
std::vector<std::shared_ptr<Stream>> known_streams{legacy};

// A stream is known until it has been destroyed and has run dry.
std::shared_ptr<Stream> new_stream() {
    std::erase_if(known_streams, [](const auto &stream) { return stream.use_count() == 1 && stream->queue.empty(); });
    return known_streams.emplace_back(std::make_shared<Stream>());
}

void push(Stream &stream, Work work) {
    stream.queue.push_back(std::move(work));
    ++stream.submitted;
}

void push_wait(Stream &stream, const Mark &mark) {
    if (!mark.is_reached()) push(stream, {Work::bookkeeping, [mark] { mark.reach(); }});
}

void order_with_legacy_stream(Stream &stream) {
    if (!stream.is_legacy()) {
        if (stream.is_blocking) push_wait(stream, legacy->end());
        return;
    }
    if (auto capture = capture_of_a_blocking_stream())
        capture->spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream is used while a blocking one captures");
    for (const auto &other : known_streams)
        if (other->is_blocking && other != legacy) push_wait(stream, other->end());
}

void wait_for(const Mark &mark) {
    mark.reach();
    if (device_failure) throw *device_failure;
}

}  // namespace

namespace stand_in {

bool Mark::is_reached() const { return !stream || stream->completed >= position; }

void Mark::reach() const {
    while (!is_reached()) {
        Work work = std::move(stream->queue.front());
        stream->queue.pop_front();
        try {
            if (!device_failure || work.kind == Work::bookkeeping) work.run();
        } catch (const Failure &failure) {
            report("device fault", failure.message);
            count("faults");
            device_failure = Failure{failure.code, "the device has faulted"};
        }
        ++stream->completed;
    }
}

bool Stream::is_legacy() const { return this == legacy.get(); }

void Stream::submit(Work work) {
    if (is_capturing()) return capture_work(frontier, std::move(work));
    order_with_legacy_stream(*this);
    push(*this, std::move(work));
}

void Stream::synchronize() {
    if (is_capturing()) frontier.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
    order_with_legacy_stream(*this);
    wait_for(end());
}

Stream &stream_of(CUstream handle) {
    if (!handle || handle == CU_STREAM_LEGACY) return *legacy;
    if (handle != CU_STREAM_PER_THREAD) return *streams[handle];
    thread_local const auto own = new_stream();
    return *own;
}

const std::vector<std::shared_ptr<Stream>> &all_streams() { return known_streams; }

void finish_all_streams() {
    for (auto stream = known_streams.rbegin(); stream != known_streams.rend(); ++stream) wait_for((*stream)->end());
}

}  // namespace stand_in

CUresult cuCtxSynchronize() {
    return in_context(__func__, [&] {
        for (const auto &stream : known_streams)
            if (stream->is_capturing()) stream->synchronize();  // which refuses
        count("synchronisations");
        finish_all_streams();
    });
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    return in_context(__func__, [&] {
        require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "unknown flags %#x", flags);
        output(handle) = streams.add(new_stream());
        streams[*handle]->is_blocking = flags != CU_STREAM_NON_BLOCKING;
    });
}

CUresult cuStreamDestroy(CUstream handle) {
    return in_context(__func__, [&] {
        if (auto capture = streams.remove(handle)->frontier.capture) close_capture(capture);
    });
}

CUresult cuStreamSynchronize(CUstream handle) {
    return in_context(__func__, [&] {
        count("synchronisations");
        stream_of(handle).synchronize();
    });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
    return in_context(__func__, [&] {
        require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks external event waits");
        Stream &stream = stream_of(handle);
        const Event &event = *events[event_handle];
        if (event.frontier.capture) return join_capture(stream, event.frontier);
        if (!event.mark.stream) return;
        if (stream.is_capturing())
            stream.frontier.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "the event is not of this capture");
        stream.submit({Work::bookkeeping, [mark = event.mark] { mark.reach(); }});
    });
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    return in_context(__func__, [&] {
        require(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_VALUE,
                "unknown flags %#x", flags);
        output(handle) = events.add();
    });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
    return in_context(__func__, [&] {
        Event &event = *events[handle];
        Stream &stream = stream_of(stream_handle);
        if (!stream.is_capturing()) order_with_legacy_stream(stream);
        event = {stream.end(), stream.frontier};
    });
}

CUresult cuEventSynchronize(CUevent handle) {
    return in_context(__func__, [&] {
        const Event &event = *events[handle];
        if (event.frontier.capture) event.frontier.capture->spoil(CUDA_ERROR_CAPTURED_EVENT, "the event was captured");
        count("synchronisations");
        wait_for(event.mark);
    });
}

CUresult cuEventDestroy(CUevent handle) {
    return in_context(__func__, [&] { events.remove(handle); });
}
