// A transposed view. One of its rows takes a value from every stored row, so a matrix is read whole, once, and is held
// until as many rows have been taken as it has.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "checkpoint/tensor.h"

namespace ingot {
namespace {

struct Matrix {
  std::weak_ptr<const Tensor> source;
  int64_t index = 0;  // among the source's matrices
  std::mutex loading;
  std::vector<std::byte> stored;  // as the source has it
  std::atomic<int64_t> rows_taken = 0;
};

// The matrices that have been begun and not finished, in the whole process.
class HeldMatrices {
 public:
  std::shared_ptr<Matrix> hold(const std::shared_ptr<const Tensor>& source, int64_t index) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(held_, [](const auto& matrix) { return matrix->source.expired(); });
    for (const auto& matrix : held_) {
      if (matrix->index == index && matrix->source.lock() == source) return matrix;
    }
    if (held_.size() == kMostHeld) held_.pop_front();
    return held_.emplace_back(std::make_shared<Matrix>(source, index));
  }

  void release(const std::shared_ptr<Matrix>& matrix) {
    const std::scoped_lock lock(mutex_);
    std::erase(held_, matrix);
  }

 private:
  static constexpr size_t kMostHeld = 8;  // reached only by callers that leave matrices half read

  std::mutex mutex_;
  std::deque<std::shared_ptr<Matrix>> held_;
};

// Copies `count` columns of a [rows, columns] matrix, as rows, in tiles that use whole cache lines on both sides.
template <size_t kBytes>
void copy_columns(const std::byte* matrix, int64_t rows, int64_t columns, int64_t count, std::byte* out) {
  constexpr int64_t kTile = 16;
  for (int64_t left = 0; left < count; left += kTile) {
    for (int64_t top = 0; top < rows; top += kTile) {
      for (int64_t column = left; column < std::min(left + kTile, count); ++column) {
        for (int64_t row = top; row < std::min(top + kTile, rows); ++row) {
          std::memcpy(out + (column * rows + row) * kBytes, matrix + (row * columns + column) * kBytes, kBytes);
        }
      }
    }
  }
}

void read_columns(const std::shared_ptr<const Tensor>& source, int64_t first, std::span<std::byte> out) {
  static HeldMatrices matrices;
  const int64_t columns = source->columns();
  const int64_t rows = source->shape[source->shape.size() - 2];
  const int64_t value_bytes = source->type->block_bytes;
  const auto copy = value_bytes == 4 ? copy_columns<4> : copy_columns<2>;
  while (!out.empty()) {
    const auto matrix = matrices.hold(source, first / columns);
    if (const std::scoped_lock lock(matrix->loading); matrix->stored.empty()) {
      std::vector<std::byte> stored(rows * columns * value_bytes);
      source->read_rows(matrix->index * rows, stored);
      matrix->stored = std::move(stored);
    }
    const int64_t count = std::min<int64_t>(columns - first % columns, out.size() / (rows * value_bytes));
    copy(&matrix->stored[first % columns * value_bytes], rows, columns, count, out.data());
    if (matrix->rows_taken.fetch_add(count) + count >= columns) matrices.release(matrix);
    out = out.subspan(count * rows * value_bytes);
    first += count;
  }
}

}  // namespace

Tensor transposed(const Tensor& tensor) {
  if (tensor.shape.size() < 2 || (&tensor.storage() != &kF32 && tensor.type != &kF16 && tensor.type != &kBF16)) {
    fail("tensor {} ({}, shape [{}]) cannot be transposed: it is no matrix of floats", tensor.name, tensor.type_name,
         joined(tensor.shape));
  }
  Tensor view = tensor;
  std::swap(view.shape[view.shape.size() - 2], view.shape.back());
  view.read_rows = std::bind_front(read_columns, std::make_shared<const Tensor>(tensor));
  return view;
}

}  // namespace ingot
