#pragma once

#include "driver/streams.h"

namespace stand_in {

struct Graph {
    struct Node {
        CUgraphNode handle;
        Work work;
        std::vector<size_t> dependencies;
    };
    std::vector<Node> nodes;
    std::map<CUgraphNode, size_t> index_of;
    bool is_being_captured = true;

    CUgraphNode add(Work, const std::vector<CUgraphNode> &dependencies);

    // These nodes and all that they depend on, in an order that runs independent branches last one first.
    std::vector<size_t> schedule(const std::vector<CUgraphNode> &wanted) const;
};

extern Handles<CUgraph, Graph> graphs;

}  // namespace stand_in
