// What rounding a matrix costs, from the inputs that it meets in use.
//
// With H the inputs' second moments, an error e in a row costs e' H e. Factored as H = U D U', with U unit and upper
// triangular, that is a sum over columns of D times a squared residual, if each column's residual is first carried into
// the columns after it (Frantar et al. 2022, "GPTQ"). Only blocks on H's diagonal are kept, which bounds the memory.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace ingot::encoding {

constexpr int kObservedRows = 64;

class Weighting {
 public:
  // `columns` and `span`, the width of a block, are multiples of 32.
  Weighting(int columns, int span);

  // A guess at each column's cost, which carries nothing.
  explicit Weighting(const std::vector<float>& costs)
      : columns_(costs.size()), span_(columns_), costs_(costs), joint_costs_(costs) {}

  bool is_measured() const { return !matrix_.empty(); }
  int blocks() const { return (columns_ + span_ - 1) / span_; }
  int block_end(int column) const { return std::min(columns_, (column / span_ + 1) * span_); }

  // Adds up to kObservedRows inputs, which lie `stride` apart. Different blocks may run on different threads.
  void observe(int block, const float* inputs, int rows, size_t stride);
  // Once, after all `rows` have been observed.
  void factor(int block, int64_t rows);

  // What a column's squared residual costs.
  float cost(int column) const { return costs_[column]; }
  // The same, where the columns of a trellis block are rounded together, and so carry nothing to each other.
  float joint_cost(int column) const { return joint_costs_[column]; }
  // By column, up to the block's end: the share of this column's residual that each later one takes off its target.
  const float* carries(int column) const { return &matrix_[size_t(column) * span_ - column / span_ * span_]; }

 private:
  int columns_, span_;
  std::vector<float> matrix_;  // [columns, span]: H below the diagonal, and then U' there and U's inverse above
  std::vector<float> costs_, joint_costs_;
};

}  // namespace ingot::encoding
