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
  matrix.rows = tensor.rows();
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
    machine_.pool.run(matrix.panels(), [&](int panel, int thread) {
      const size_t size = std::min(panel_rows, matrix.rows - panel * panel_rows) * tensor.row_bytes();
      const std::span stored(scratch[thread].stored.reserve(size), size);
      tensor.read_rows(panel * panel_rows, stored);
      matrix.product->pack(stored, matrix.columns, scratch[thread].lowered, matrix.data + panel * matrix.panel_bytes);
    });
    progress.done += matrix.bytes();
    if (on_progress) on_progress(progress);
  }
}

}  // namespace ingot::cpu
