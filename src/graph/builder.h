// Builds a graph, and checks each node as it is added. This is the only validation: backends trust the graph.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace ingot {

class GraphBuilder {
 public:
  // A matrix, in its storage type. Tensors of one name are one weight.
  WeightId matrix(const Tensor& tensor);
  // Any small tensor, flattened to F32.
  WeightId vector(const Tensor& tensor);

  // Sets the slot's page table.
  SlotId cache(CacheSlot slot);

  // Adds an unfused node, with a new state if its op keeps one, and returns its output. Throws if the op does not fit
  // its inputs or weights.
  ValueId add(Op op, std::vector<ValueId> inputs);

  const Graph& graph() const { return graph_; }
  int width(ValueId value) const { return graph_.values[value].width; }

  // Drops the nodes that the output does not need, marks the linears that make it as precise, and selects its rows.
  Graph finish(ValueId output, std::optional<ValueId> hidden = {}) &&;

 private:
  Graph graph_;
  std::unordered_map<std::string, WeightId> weight_ids_;
};

}  // namespace ingot
