// The backend for any GPU that WebGPU reaches, natively or in a browser. docs/webgpu-backend.md is its map.
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot::webgpu {

std::string probe();
// Whether the adapter is a GPU, and not the CPU in its place.
bool is_hardware();
// Needs no GPU.
Footprint footprint(const Graph& graph, const BackendOptions& options);

// What a backend may take, as its footprint counts it.
int64_t free_bytes();

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options);

}  // namespace ingot::webgpu
