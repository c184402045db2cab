// The reference backend's values, and what its ops are given to work with.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "backend/step.h"
#include "graph/graph.h"

namespace ingot::reference {

class Matrix {
 public:
  Matrix() = default;
  Matrix(int rows, int width) : rows_(rows), width_(width), values_(static_cast<size_t>(rows) * width) {}

  int rows() const { return rows_; }
  int width() const { return width_; }
  std::span<const float> values() const { return values_; }
  std::span<float> operator[](size_t row) { return std::span(values_).subspan(row * width_, width_); }
  std::span<const float> operator[](size_t row) const { return values().subspan(row * width_, width_); }

 private:
  int rows_ = 0;
  int width_ = 0;
  std::vector<float> values_;
};

// Part `index` of a row that is cut into parts of `width`, such as heads.
template <typename Float>
std::span<Float> part(std::span<Float> row, size_t index, size_t width) {
  return row.subspan(index * width, width);
}

// The partial sums lose less to rounding than one sum would, and let the compiler use vectors.
inline float dot(std::span<const float> a, std::span<const float> b) {
  std::array<float, 16> sums{};
  size_t i = 0;
  for (; i + sums.size() <= a.size(); i += sums.size()) {
#pragma GCC unroll 16
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  float total = 0;
  for (; i < a.size(); ++i) total += a[i] * b[i];
  for (const float sum : sums) total += sum;
  return total;
}

// Calls visit(run, row of the step, cache index) for each row, in order.
template <typename Visit>
void for_each_row(const Step& step, const Visit& visit) {
  int row = 0;
  for (const Run& run : step.runs) {
    for (int32_t index = run.start; index < run.start + run.count; ++index) visit(run, row++, index);
  }
}

// One application of an op.
struct Call {
  const Graph& graph;
  const Step& step;
  std::vector<const Matrix*> inputs;
  Matrix& output;  // starts as zeros

  const Matrix& input(int index) const { return *inputs[index]; }

  // A vector's values, or just `otherwise` if the op has none.
  std::vector<float> vector(std::optional<WeightId> weight, float otherwise = 0) const {
    return weight ? graph.weights[*weight].floats() : std::vector{otherwise};
  }
};

}  // namespace ingot::reference
