#include "backend/cpu/weights.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace ingot::cpu {

PackedMatrix layout_of(const Tensor& tensor, Machine& machine) {
  PackedMatrix matrix;
  within(tensor.name, [&] { matrix.product = &machine.product(*tensor.type); });
  matrix.matrices = tensor.shape.size() == 3 ? tensor.shape[0] : 1;
  matrix.rows = tensor.rows() / matrix.matrices;
  matrix.columns = tensor.columns();
  matrix.panel_bytes = matrix.product->panel_bytes(matrix.columns);
  return matrix;
}

int64_t packed_bytes(const Graph& graph, Machine& machine) {
  std::set<WeightId> seen;
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    for (const WeightId id : matrices_of(node.op)) {
      if (seen.insert(id).second) bytes += layout_of(graph.weights[id], machine).bytes();
    }
  }
  return bytes;
}

std::span<const float> Weights::vector(std::optional<WeightId> id) {
  if (!id) return {};
  std::vector<float>& values = vectors_[*id];
  if (values.empty()) values = graph_.weights[*id].floats();
  return values;
}

const PackedMatrix& Weights::matrix(WeightId id) {
  PackedMatrix& matrix = matrices_[id];
  if (matrix.product != nullptr) return matrix;
  matrix = layout_of(graph_.weights[id], machine_);
  if (room_ && (matrix.matrices > 1 || matrix.bytes() > *room_)) return matrix;
  if (room_) *room_ -= matrix.bytes();
  matrix.data = arena_.allocate(matrix.bytes());
  return matrix;
}

void Weights::pack_panel(WeightId id, int index, int panel, std::byte* out, Workspace& workspace) const {
  const Tensor& tensor = graph_.weights[id];
  const PackedMatrix& matrix = matrices_.at(id);
  const int panel_rows = matrix.product->panel_rows();
  const size_t size = std::min(panel_rows, matrix.rows - panel * panel_rows) * tensor.row_bytes();
  const std::span stored(workspace.stored.reserve(size), size);
  tensor.read_rows(int64_t{index} * matrix.rows + panel * panel_rows, stored);
  if (matrix.data == nullptr) std::fill_n(out, matrix.panel_bytes, std::byte{0});
  matrix.product->pack(stored, matrix.columns, workspace.lowered, out);
}

void Weights::pack_matrices(const OnProgress& on_progress) {
  experts_.set_capacity(room_.value_or(0));
  Progress progress{.task = "Loading weights"};
  for (const auto& [id, matrix] : matrices_) progress.total += matrix.data == nullptr ? 0 : matrix.bytes();
  for (const auto& [id, matrix] : matrices_) {
    if (matrix.data == nullptr) continue;
    machine_.for_each(matrix.matrices * matrix.panels(), [&](int task, Workspace& workspace) {
      const int index = task / matrix.panels(), panel = task % matrix.panels();
      pack_panel(id, index, panel, matrix.panel(index, panel), workspace);
    });
    progress.done += matrix.bytes();
    if (on_progress) on_progress(progress);
  }
}

void Weights::load(WeightId id, std::span<const int> indices) {
  const PackedMatrix& matrix = matrices_.at(id);
  if (matrix.matrices == 1) return;
  experts_.begin_use();
  std::vector<int> missing, added;
  std::ranges::copy_if(indices, std::back_inserter(missing), [&](int index) { return !experts_.touch({id, index}); });
  // A prompt visits most experts, and would only flush those that answers use.
  const bool evicts = 2 * indices.size() <= matrix.matrices;
  try {
    for (const int index : missing) {
      if (experts_.add({id, index}, matrix.bytes() / matrix.matrices, evicts)) added.push_back(index);
    }
    machine_.for_each(added.size() * matrix.panels(), [&](int task, Workspace& workspace) {
      const int index = added[task / matrix.panels()], panel = task % matrix.panels();
      pack_panel(id, index, panel, experts_.find({id, index}) + panel * matrix.panel_bytes, workspace);
    });
  } catch (...) {
    for (const int index : added) experts_.remove({id, index});
    throw;
  }
}

PackedMatrix Weights::tile(WeightId id, int index, Range panels, Workspace& workspace) const {
  PackedMatrix tile = matrices_.at(id);
  tile.matrices = 1;
  tile.rows = panels.size() * tile.product->panel_rows();
  if (std::byte* cached = experts_.find({id, index})) {
    tile.data = cached + panels.begin * tile.panel_bytes;
    return tile;
  }
  tile.data = workspace.packed.reserve(tile.bytes());
  for (int panel = 0; panel < panels.size(); ++panel)
    pack_panel(id, index, panels.begin + panel, tile.panel(0, panel), workspace);
  return tile;
}

}  // namespace ingot::cpu
