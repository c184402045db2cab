// The passes that turn a graph into fewer, larger nodes. They are written once, for every tuned backend.
#pragma once

#include "graph/graph.h"

namespace ingot {

// Adds SelectRows as early as the graph allows, so that the output has only the rows that a step asks for. Every
// backend needs it.
void select_output_rows(Graph& graph);

// Joins expressions; merges linears of one input; and folds norms, rotations and expressions into their neighbours. A
// Llama layer becomes five nodes.
void fuse(Graph& graph);

}  // namespace ingot
