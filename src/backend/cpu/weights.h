// The graph's weights in memory: matrices packed into panels, and vectors as floats.
//
// Under a limit, plain matrices stay for as long as there is room, since each token reads them all and so any cache of
// them would always miss. Stacks share what is left, by expert. The rest is packed again at each use, to the same bits.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/expert_cache.h"
#include "backend/cpu/machine.h"
#include "backend/cpu/matrix.h"
#include "base/progress.h"
#include "graph/graph.h"

namespace ingot::cpu {

// With no data.
PackedMatrix layout_of(const Tensor& tensor, Machine& machine);
int64_t packed_bytes(const Graph& graph, Machine& machine);

class Weights {
 public:
  Weights(const Graph& graph, Machine& machine, std::optional<int64_t> limit)
      : graph_(graph), machine_(machine), room_(limit) {}

  // Empty for no weight.
  std::span<const float> vector(std::optional<WeightId> id);

  // Only makes room for it. If there is none, its data is null.
  const PackedMatrix& matrix(WeightId id);
  // Fills every matrix, a panel at a time, so that no second copy of one is ever in memory.
  void pack_matrices(const OnProgress& on_progress);

  // These two are for matrices without data. The first caches some of a stack's, if there is room.
  void load(WeightId id, std::span<const int> indices);
  // A matrix of only these panels, from the cache or in the workspace. Safe on many threads.
  PackedMatrix tile(WeightId id, int index, Range panels, Workspace& workspace) const;

 private:
  void pack_panel(WeightId id, int index, int panel, std::byte* out, Workspace& workspace) const;

  const Graph& graph_;
  Machine& machine_;
  std::optional<int64_t> room_;
  Arena arena_;
  std::map<WeightId, std::vector<float>> vectors_;
  std::map<WeightId, PackedMatrix> matrices_;
  ExpertCache experts_;
};

}  // namespace ingot::cpu
