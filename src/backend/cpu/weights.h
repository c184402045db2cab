// The graph's weights in memory: matrices packed into panels, and vectors as floats. Each is loaded once.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/machine.h"
#include "backend/cpu/matrix.h"
#include "base/progress.h"
#include "graph/graph.h"

namespace ingot::cpu {

class Weights {
 public:
  Weights(const Graph& graph, Machine& machine) : graph_(graph), machine_(machine) {}

  // Empty for no weight.
  std::span<const float> vector(std::optional<WeightId> id);

  // Only makes room for it.
  const PackedMatrix& matrix(WeightId id);
  // Fills every matrix, a panel at a time, so that no second copy of one is ever in memory.
  void pack_matrices(const OnProgress& on_progress);

 private:
  const Graph& graph_;
  Machine& machine_;
  Arena arena_;
  std::map<WeightId, std::vector<float>> vectors_;
  std::map<WeightId, PackedMatrix> matrices_;
};

}  // namespace ingot::cpu
