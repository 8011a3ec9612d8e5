#include "driver/capture.h"

#include <algorithm>

#include "driver/graphs.h"

using namespace stand_in;

namespace {

void require_unspoiled(const Capture &capture) {
    require(!capture.is_spoiled, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call invalidated the capture");
}

void check_ending(const Frontier &frontier) {
    const Capture &capture = *frontier.capture;
    require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    require_unspoiled(capture);
    const Graph &graph = *graphs[capture.graph];
    require(graph.schedule(frontier.nodes).size() == graph.nodes.size(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
            "work in another stream was not joined");
}

CUresult describe_capture(const char *function, CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                          CUgraph *graph, const CUgraphNode **nodes, const CUgraphEdgeData **edges,
                          size_t *node_count) {
    return in_context(function, [&] {
        const Stream &stream = stream_of(handle);
        require(!stream.is_legacy() || !capture_of_a_blocking_stream(), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                "the legacy stream is queried while a blocking one captures");
        require(nodes || !edges, CUDA_ERROR_INVALID_VALUE, "edge data comes only with the dependencies");
        const auto &[capture, frontier] = stream.frontier;
        output(status) = !capture              ? CU_STREAM_CAPTURE_STATUS_NONE
                         : capture->is_spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
        if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
        thread_local std::vector<CUgraphEdgeData> plain_edges;
        plain_edges.resize(frontier.size());
        if (id) *id = cuuint64_t(capture->graph);
        if (graph) *graph = capture->graph;
        if (nodes) *nodes = frontier.data();
        if (edges) *edges = plain_edges.data();
        if (node_count) *node_count = frontier.size();
    });
}

}  // namespace

namespace stand_in {

void Capture::spoil(CUresult code, const char *reason) {
    is_spoiled = true;
    throw Failure{code, reason};
}

void capture_work(Frontier &frontier, Work work) {
    require_unspoiled(*frontier.capture);
    frontier.nodes = {graphs[frontier.capture->graph]->add(std::move(work), frontier.nodes)};
}

void join_capture(Stream &stream, const Frontier &recorded) {
    auto &[capture, nodes] = stream.frontier;
    require(!recorded.capture->is_closed, CUDA_ERROR_INVALID_VALUE, "the event is of a capture that has ended");
    if (stream.is_legacy())
        recorded.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot join");
    if (capture && capture != recorded.capture) capture->spoil(CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures meet");
    capture = recorded.capture;
    for (CUgraphNode node : recorded.nodes)
        if (!std::ranges::count(nodes, node)) nodes.push_back(node);
}

void close_capture(std::shared_ptr<Capture> capture) {
    capture->is_closed = true;
    graphs[capture->graph]->is_being_captured = false;
    for (const auto &stream : all_streams())
        if (stream->frontier.capture == capture) stream->frontier = {};
}

std::shared_ptr<Capture> capture_of_a_blocking_stream() {
    for (const auto &stream : all_streams())
        if (stream->is_blocking && stream->is_capturing()) return stream->frontier.capture;
    return nullptr;
}

void refuse_during_strict_capture() {
    for (const auto &stream : all_streams()) {
        Capture *capture = stream->frontier.capture.get();
        if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
        if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL || capture->thread == std::this_thread::get_id())
            capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this call is not allowed during a capture");
    }
}

}  // namespace stand_in

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
    return in_context(__func__, [&] {
        Stream &stream = stream_of(handle);
        require(unsigned(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE, "unknown mode %d", mode);
        require(!stream.is_legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot be captured");
        require(!stream.is_capturing(), CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
        stream.frontier.capture =
            std::make_shared<Capture>(Capture{graphs.add(), &stream, mode, std::this_thread::get_id()});
        count("captures");
    });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
    return in_context(__func__, [&] {
        const Stream &stream = stream_of(handle);
        output(graph) = nullptr;
        require(stream.is_capturing(), CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
        Frontier frontier = stream.frontier;
        if (frontier.capture->origin != &stream)
            frontier.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream");
        close_capture(frontier.capture);
        try {
            check_ending(frontier);
        } catch (const Failure &) {
            graphs.remove(frontier.capture->graph);
            throw;
        }
        *graph = frontier.capture->graph;
    });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
    return describe_capture(__func__, handle, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                const CUgraphNode **nodes, const CUgraphEdgeData **edges, size_t *node_count) {
    return describe_capture(__func__, handle, status, id, graph, nodes, edges, node_count);
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                              CUgraph *graph, const CUgraphNode **nodes, size_t *node_count) {
    return describe_capture(__func__, handle, status, id, graph, nodes, nullptr, node_count);
}
