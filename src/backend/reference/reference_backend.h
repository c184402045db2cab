// The reference backend: plain, unfused f32 loops that are the readable definition of each op. It is tested against
// Transformers, and every other backend against it.
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot::reference {

std::string probe();
Footprint footprint(const Graph& graph, const BackendOptions& options);

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options);

}  // namespace ingot::reference
