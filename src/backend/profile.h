// Adds up where a GPU's passes spend their time.
#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot {

struct TimedLaunch {
  const Node* node;  // null for a draw
  double seconds;
};

// Of the pass that ran the step's runs of one kind.
void add_to_profile(std::vector<KernelTime>& profile, const Graph& graph, CacheType cache_type, const Step& step,
                    Run::Kind kind, std::span<const TimedLaunch> launches);

}  // namespace ingot
