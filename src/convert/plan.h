// Everything that decides what a graph computes, as data: to hash, and to compare.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "engine/open_engine.h"

namespace ingot {

// The weights that a node reads.
std::vector<WeightId> weights_of(const Graph& graph, const Node& node);

// Throws, naming the first setting or vector that differs by more than rounding. Matrices must agree in shape.
void require_same_plan(const Blueprint& source, const Blueprint& converted);

// SHA-256 of the plan, of each weight's type and stored bytes, and of the default adapters. It reads the weights
// through the descriptors that loading uses. After a stop is requested, the result means nothing.
std::string fingerprint(const Blueprint& blueprint, const EngineOptions& options, const std::stop_token& stop = {});

}  // namespace ingot
