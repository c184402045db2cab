// Views of tensors whose values are their own indexes.
#include "checkpoint/tensor.h"

#include <atomic>
#include <numeric>
#include <thread>

#include <gtest/gtest.h>

#include "base/error.h"

namespace ingot {
namespace {

using Floats = std::vector<float>;

Tensor counting(const Shape& shape, std::atomic<int>* reads = nullptr) {
  Floats values(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  std::iota(values.begin(), values.end(), 0.0F);
  Tensor tensor = tensor_from_floats("counting", shape, values);
  tensor.read_rows = [read = tensor.read_rows, reads](int64_t first_row, std::span<std::byte> out) {
    if (reads != nullptr) ++*reads;
    read(first_row, out);
  };
  return tensor;
}

TEST(Tensor, SelectedRowsAreReadInRuns) {
  std::atomic<int> reads = 0;
  EXPECT_EQ(select_rows(counting({5, 2}, &reads), {3, 4, 0, 1}).floats(), (Floats{6, 7, 8, 9, 0, 1, 2, 3}));
  EXPECT_EQ(reads, 2);
  EXPECT_THROW(select_rows(counting({5, 2}), {5}), Error);
}

TEST(Tensor, TransposingSwapsEachMatrix) {
  EXPECT_EQ(transposed(counting({2, 2, 3})).floats(), (Floats{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11}));
}

TEST(Tensor, ATransposedMatrixIsReadOnceForAllThreadsAndThenReleased) {
  std::atomic<int> reads = 0;
  const Tensor view = transposed(counting({37, 80}, &reads));
  Floats values(80 * 37);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int row = 0; row < 80; row += 20) {
    threads.emplace_back([&, row] { view.read_floats(row, std::span(values).subspan(row * 37, 20 * 37)); });
  }
  threads.clear();
  for (int i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], i % 37 * 80 + i / 37);
  EXPECT_EQ(reads, 1);
  view.floats();
  EXPECT_EQ(reads, 2);
}

TEST(Tensor, ReshapedRowsMayStraddleStoredRows) {
  Floats row(4);
  reshaped(counting({4, 3}), {3, 4}).read_floats(1, row);
  EXPECT_EQ(row, (Floats{4, 5, 6, 7}));
  EXPECT_THROW(reshaped(counting({4, 3}), {5, 2}), Error);
}

TEST(Tensor, AStackReadsAcrossItsParts) {
  Floats rows(4);
  stacked("stack", {counting({2, 2}), counting({2, 2})}).read_floats(1, rows);
  EXPECT_EQ(rows, (Floats{2, 3, 0, 1}));
  EXPECT_THROW(stacked("stack", {counting({2, 2}), counting({1, 4})}), Error);
}

}  // namespace
}  // namespace ingot
