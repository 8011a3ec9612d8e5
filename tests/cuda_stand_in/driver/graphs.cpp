#include "driver/graphs.h"

#include "driver/launch.h"

using namespace stand_in;

namespace {

struct Executable {
    CUgraph source;
    std::vector<Graph::Node> nodes;
    std::vector<size_t> order;
    Mark last_launch;
};

Handles<CUgraphExec, Executable> executables("executable graph", CUDA_ERROR_INVALID_VALUE);

const Graph &finished_graph(CUgraph handle) {
    require(!graphs[handle]->is_being_captured, CUDA_ERROR_ILLEGAL_STATE, "the graph is still being captured");
    return *graphs[handle];
}

template <class Parameters> void update_kernel(CUgraphExec handle, CUgraphNode node, const Parameters *parameters) {
    Executable &executable = *executables[handle];
    const Graph &source = *graphs[executable.source];  // nodes do not outlive their graph
    auto found = source.index_of.find(node);
    require(found != source.index_of.end(), CUDA_ERROR_INVALID_VALUE, "the node is not of the instantiated graph");
    Work &work = executable.nodes[found->second].work;
    require(work.kind == Work::kernel, CUDA_ERROR_INVALID_VALUE, "the node is not a launch of the caller's kernel");
    const Parameters &p = output(parameters);
    work = prepare_launch(p.func, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ},
                          p.sharedMemBytes, p.kernelParams, p.extra);
    count("node_updates");
}

CUgraphExecUpdateResultInfo compare(const std::vector<Graph::Node> &old, const std::vector<Graph::Node> &fresh) {
    if (old.size() != fresh.size()) return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr, nullptr};
    for (size_t i = 0; i < old.size(); ++i) {
        if (old[i].dependencies != fresh[i].dependencies)
            return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, fresh[i].handle, nullptr};
        if (old[i].work.kind != fresh[i].work.kind)
            return {CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, fresh[i].handle, nullptr};
    }
    return {CU_GRAPH_EXEC_UPDATE_SUCCESS, nullptr, nullptr};
}

}  // namespace

namespace stand_in {

Handles<CUgraph, Graph> graphs("graph", CUDA_ERROR_INVALID_VALUE);

CUgraphNode Graph::add(Work work, const std::vector<CUgraphNode> &dependencies) {
    Node node{reinterpret_cast<CUgraphNode>(next_handle()), std::move(work), {}};
    for (CUgraphNode dependency : dependencies) node.dependencies.push_back(index_of.at(dependency));
    index_of[node.handle] = nodes.size();
    return nodes.emplace_back(std::move(node)).handle;
}

std::vector<size_t> Graph::schedule(const std::vector<CUgraphNode> &wanted) const {
    std::vector<size_t> order, stack;
    std::vector<bool> is_placed(nodes.size());
    for (CUgraphNode node : wanted) stack.push_back(index_of.at(node));
    while (!stack.empty()) {
        size_t node = stack.back();
        for (size_t dependency : nodes[node].dependencies)
            if (!is_placed[dependency]) stack.push_back(dependency);
        if (stack.back() != node) continue;
        stack.pop_back();
        if (!is_placed[node]) order.push_back(node);
        is_placed[node] = true;
    }
    return order;
}

}  // namespace stand_in

CUresult cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph source, unsigned long long flags) {
    return in_context(__func__, [&] {
        require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks instantiation flags");
        const Graph &graph = finished_graph(source);
        std::vector<CUgraphNode> all;
        for (const auto &node : graph.nodes) all.push_back(node.handle);
        output(handle) = executables.add();
        *executables[*handle] = {source, graph.nodes, graph.schedule(all), {}};
        count("instantiations");
    });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
    return in_context(__func__, [&] {
        Executable &executable = *executables[handle];
        Stream &stream = stream_of(stream_handle);
        if (stream.is_capturing())
            throw Failure{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stand-in cannot capture the launch of a graph"};
        for (const Graph::Node &node : executable.nodes)
            if (node.work.kind == Work::kernel) require_loaded(node.work.function);
        // Launches of one graph never overlap. Each gets copies of the nodes, which later updates leave alone.
        stream.submit({Work::bookkeeping, [previous = executable.last_launch] { previous.reach(); }});
        for (size_t node : executable.order) stream.submit(executable.nodes[node].work);
        executable.last_launch = stream.end();
        count("graph_launches");
    });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters) {
    return in_context(__func__, [&] { update_kernel(handle, node, parameters); });
}

#undef cuGraphExecKernelNodeSetParams
extern "C" CUresult cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                                   const CUDA_KERNEL_NODE_PARAMS_v1 *parameters) {
    return in_context(__func__, [&] { update_kernel(handle, node, parameters); });
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph source, CUgraphExecUpdateResultInfo *outcome) {
    return in_context(__func__, [&] {
        Executable &executable = *executables[handle];
        const Graph &graph = finished_graph(source);
        output(outcome) = compare(executable.nodes, graph.nodes);
        require(outcome->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
                "the graphs differ in shape");
        executable.nodes = graph.nodes;
        count("graph_updates");
    });
}

CUresult cuGraphDestroy(CUgraph handle) {
    return in_context(__func__, [&] {
        finished_graph(handle);
        graphs.remove(handle);
    });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    return in_context(__func__, [&] { executables.remove(handle); });
}
