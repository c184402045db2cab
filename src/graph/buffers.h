// Lets values that are never alive together share memory.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace ingot {

// A node's outputs never share with its inputs. The input of SelectRows lives as long as its output, so a backend may
// read the one for the other in a step that keeps every row.
struct BufferPlan {
  std::vector<Value> buffers;  // each as wide as its widest value
  std::vector<int> buffer_of;  // by value; -1 for one that fusion removed
};

BufferPlan plan_buffers(const Graph& graph);

}  // namespace ingot
