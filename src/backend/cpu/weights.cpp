#include "backend/cpu/weights.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory.h"

namespace ingot::cpu {

std::span<const float> Weights::vector(std::optional<WeightId> id) {
  if (!id) return {};
  std::vector<float>& values = vectors_[*id];
  if (values.empty()) values = graph_.weights[*id].floats();
  return values;
}

const PackedMatrix& Weights::matrix(WeightId id) {
  PackedMatrix& matrix = matrices_[id];
  if (matrix.data != nullptr) return matrix;
  const Tensor& tensor = graph_.weights[id];
  within(tensor.name, [&] { matrix.product = &machine_.product(*tensor.type); });
  matrix.matrices = tensor.shape.size() == 3 ? tensor.shape[0] : 1;
  matrix.rows = tensor.rows() / matrix.matrices;
  matrix.columns = tensor.columns();
  matrix.panel_bytes = matrix.product->panel_bytes(matrix.columns);
  matrix.data = arena_.allocate(matrix.bytes());
  return matrix;
}

void Weights::pack_matrices(const OnProgress& on_progress) {
  Progress progress{.task = "Loading weights"};
  for (const auto& [id, matrix] : matrices_) progress.total += matrix.bytes();
  if (const int64_t available = available_memory_bytes(); progress.total > available) {
    fail(Error::Kind::kOutOfMemory, "the weights need {} of memory, and only {} is available",
         formatted_bytes(progress.total), formatted_bytes(available));
  }

  struct alignas(kCacheLine) Scratch {
    Buffer<std::byte> stored;
    LoweredRows lowered;
  };
  std::vector<Scratch> scratch(machine_.pool.size());
  for (const auto& [id, matrix] : matrices_) {
    const Tensor& tensor = graph_.weights[id];
    const int panel_rows = matrix.product->panel_rows();
    machine_.pool.run(matrix.matrices * matrix.panels(), [&](int task, int thread) {
      const int index = task / matrix.panels(), panel = task % matrix.panels();
      const size_t size = std::min(panel_rows, matrix.rows - panel * panel_rows) * tensor.row_bytes();
      const std::span stored(scratch[thread].stored.reserve(size), size);
      tensor.read_rows(int64_t{index} * matrix.rows + panel * panel_rows, stored);
      matrix.product->pack(stored, matrix.columns, scratch[thread].lowered, matrix.panel(index, panel));
    });
    progress.done += matrix.bytes();
    if (on_progress) on_progress(progress);
  }
}

}  // namespace ingot::cpu
