#include "convert/encoding/weighting.h"

#include <cmath>
#include <numeric>

#include "convert/encoding/lanes.h"
#include "quant/trellis.h"

namespace ingot::encoding {
namespace {

float median(std::vector<float> values) {
  std::ranges::nth_element(values, values.begin() + values.size() / 2);
  return values[values.size() / 2];
}

// Adds x' x to the lower triangle, in tiles of 4 by 16 that stay in registers.
INGOT_VECTORIZED void add_products(const float* x, int rows, int width, int x_stride, float* sums, int stride) {
  for (int left = 0; left < width; left += 2 * kLanes) {
    for (int top = left; top < width; top += 4) {
      Lanes tile[4][2] = {};
      for (const float* row = x; row < x + rows * x_stride; row += x_stride) {
        const Lanes first = load_lanes(row + left), second = load_lanes(row + left + kLanes);
        for (int i = 0; i < 4; ++i) {
          tile[i][0] += first * row[top + i];
          tile[i][1] += second * row[top + i];
        }
      }
      for (int i = 0; i < 8; ++i) {
        float* sum = sums + size_t(top + i / 2) * stride + left + i % 2 * kLanes;
        store_lanes(load_lanes(sum) + tile[i / 2][i % 2], sum);
      }
    }
  }
}

void subtract_multiple(float* __restrict row, float factor, const float* __restrict other, int count) {
  for (int i = 0; i < count; ++i) row[i] -= factor * other[i];
}

// From the last row to the first, each becomes a row of U' on the left and a row of U's inverse on the right.
INGOT_VECTORIZED void factor_block(float* matrix, int width, size_t stride, float least_cost, float* costs) {
  for (int k = width - 1; k >= 0; --k) {
    float* row = matrix + k * stride;
    std::fill(row + k + 1, row + width, 0);
    for (int m = k + 1; m < width; ++m) {
      const float* later = matrix + m * stride;
      subtract_multiple(row, later[k] * costs[m], later, k + 1);
      subtract_multiple(row + m, later[k], later + m, width - m);
    }
    costs[k] = std::max(row[k], least_cost);
    for (int j = 0; j < k; ++j) row[j] /= costs[k];
    row[k] = 1;
  }
}

}  // namespace

Weighting::Weighting(int columns, int span)
    : columns_(columns),
      span_(std::min(span, columns)),
      matrix_(size_t(columns) * span_),
      costs_(columns),
      joint_costs_(columns) {}

// A few tokens have inputs a thousand times larger than the rest, and would hide them. The next norm divides those
// tokens' errors by as much, so they count as merely large.
void Weighting::observe(int block, const float* inputs, int rows, size_t stride) {
  constexpr float kLargestShare = 8;
  const int first = block * span_, width = block_end(first) - first, padded = width + 2 * kLanes;
  std::vector<float> energies(rows), x(size_t(rows) * padded);
  for (int row = 0; row < rows; ++row) {
    const float* input = inputs + row * stride + first;
    energies[row] = std::inner_product(input, input + width, input, 0.0F);
  }
  const float largest = kLargestShare * median(energies);
  for (int row = 0; row < rows; ++row) {
    const float factor = energies[row] > largest ? std::sqrt(largest / energies[row]) : 1;
    for (int i = 0; i < width; ++i) x[size_t(row) * padded + i] = factor * inputs[row * stride + first + i];
  }
  add_products(x.data(), rows, width, padded, &matrix_[size_t(first) * span_], span_);
}

// A short text misses directions that other texts use, so the diagonal is raised, and more so the shorter it is.
void Weighting::factor(int block, int64_t rows) {
  const int first = block * span_, width = block_end(first) - first;
  float* matrix = &matrix_[size_t(first) * span_];
  std::vector<float> diagonal(width);
  for (int k = 0; k < width; ++k) diagonal[k] = matrix[size_t(k) * span_ + k];
  const float usual = std::max({median(diagonal), 1e-6F * std::ranges::max(diagonal), 1e-20F});
  const float shortness = static_cast<float>(width) / rows, damping = usual * (0.02F + shortness);
  for (int k = 0; k < width; ++k) matrix[size_t(k) * span_ + k] = (1.005F + shortness) * diagonal[k] + damping;
  factor_block(matrix, width, span_, damping, &costs_[first]);
  for (int k = 0; k < width; ++k) {
    for (int m = k; m < std::min(width, (k / trellis::kBlockValues + 1) * trellis::kBlockValues); ++m) {
      const float share = matrix[size_t(m) * span_ + k];
      joint_costs_[first + k] += share * share * costs_[first + m];
    }
  }
}

}  // namespace ingot::encoding
