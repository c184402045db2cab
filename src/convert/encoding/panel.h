// Up to eight rows on their way to being rounded, column by column.
#pragma once

#include <cstddef>

#include "convert/encoding/lanes.h"
#include "convert/encoding/weighting.h"

namespace ingot::encoding {

struct Panel {
  static constexpr int kMostSettled = 64;

  Lanes* targets = nullptr;  // by column: the weights, moved so as to make up for the errors before them
  int columns = 0;
  const Weighting* weighting = nullptr;  // if null, every column costs the same and nothing is carried
  int rows = 0;
  std::byte* out = nullptr;
  size_t row_bytes = 0;
  double loss = 0;  // the cost of all residuals so far

  bool has_carries() const { return weighting != nullptr && weighting->is_measured(); }

  // Gives `count` columns the values that `choose(index, target)` returns, and carries what that loses.
  template <typename Choose>
  void settle(int first, int count, const Choose& choose) {
    Lanes residuals[kMostSettled], costs{};
    for (int i = 0; i < count; ++i) {
      residuals[i] = targets[first + i] - choose(i, targets[first + i]);
      costs += residuals[i] * residuals[i] * (weighting != nullptr ? weighting->cost(first + i) : 1);
      if (!has_carries()) continue;
      const float* carries = weighting->carries(first + i);
      for (int later = first + i + 1; later < first + count; ++later) targets[later] -= residuals[i] * carries[later];
    }
    for (int row = 0; row < rows; ++row) loss += costs[row];
    if (has_carries()) carry(first, count, residuals);
  }

  // Eight columns at a time, so that their sums stay in registers.
  void carry(int first, int count, const Lanes* residuals) const {
    const float* carries = weighting->carries(first);
    const ptrdiff_t stride = weighting->carries(first + 1) - carries;
    for (int later = first + count; later < weighting->block_end(first); later += 8) {
      Lanes sums[8] = {};
      for (int i = 0; i < count; ++i) {
        for (int j = 0; j < 8; ++j) sums[j] += residuals[i] * carries[i * stride + later + j];
      }
      for (int j = 0; j < 8; ++j) targets[later + j] -= sums[j];
    }
  }
};

// Writes the panel as a trellis type of so many bits.
void encode_trellis(Panel& panel, int bits);

}  // namespace ingot::encoding
