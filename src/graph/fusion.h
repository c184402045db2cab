// The passes that turn a graph into fewer, larger nodes. They are written once, for every tuned backend.
#pragma once

#include <map>

#include "graph/graph.h"

namespace ingot {

using ExpertNorms = std::map<ValueId, std::optional<Normalization>>;  // by the output of an Experts node

// Adds SelectRows as early as the graph allows, so that the output has only the rows that a step asks for. Every
// backend needs it.
void select_output_rows(Graph& graph);

// Joins expressions; merges linears of one input; and folds norms, rotations and expressions into their neighbours. A
// Llama layer becomes five nodes.
// With `expert_norms`, experts take in the norm of their input as linears do, and it is kept there.
void fuse(Graph& graph, ExpertNorms* expert_norms = nullptr);

}  // namespace ingot
