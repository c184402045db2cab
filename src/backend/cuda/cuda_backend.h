// The backend for NVIDIA GPUs. docs/cuda-backend.md is its map.
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot::cuda {

std::string probe();
// Needs no GPU.
Footprint footprint(const Graph& graph, const BackendOptions& options);

std::vector<std::string> tuning(const Graph& graph);

// What a backend may take, as its footprint counts it.
int64_t free_bytes();

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options);

}  // namespace ingot::cuda
