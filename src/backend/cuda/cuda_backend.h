// The backend for NVIDIA GPUs. docs/cuda-backend.md is its map.
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot::cuda {

std::string probe();
std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options);

}  // namespace ingot::cuda
