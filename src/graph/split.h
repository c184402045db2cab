// Cuts a graph in two, so that its layers can run on different devices.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace ingot {

// The counts of leading nodes that make a good first part, in order: few values cross there, and no cache does.
std::vector<int> cut_points(const Graph& graph);

// The first part's output, for every row, is the embedding that the row brings to the second. Both keep the numbers of
// the whole's weights, page tables, slots and states, and the slots and states of the other part take no room.
struct GraphParts {
  Graph first, second;
};

GraphParts split_graph(const Graph& graph, int cut);

}  // namespace ingot
