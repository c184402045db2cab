// The rules that each op's inputs and weights must keep, and the width of its output.
#pragma once

#include "graph/graph.h"

namespace ingot {

constexpr int kMaxWidth = 1 << 22;
constexpr int kMaxExperts = 1024;
constexpr int kMaxChosenExperts = 32;
constexpr int kMaxTaps = 64;
constexpr int kMaxStateWidth = 256;
constexpr int kMaxGeneralHeadWidth = 2048;

// The width of an unfused node's output. Throws if the op does not fit its inputs or weights.
int checked_width(const Graph& graph, const Node& node);

}  // namespace ingot
