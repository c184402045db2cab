// The tuned backend for the host's processor. See docs/cpu-backend.md.
#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot::cpu {

// Describes the processor, or throws if it lacks the instructions that the kernels need.
std::string probe();

Footprint footprint(const Graph& graph, const BackendOptions& options);

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options);

}  // namespace ingot::cpu
