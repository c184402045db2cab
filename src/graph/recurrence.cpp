#include "graph/recurrence.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace ingot {
namespace {

// For each array that is assigned, the dimension that `index` runs over.
using Dimensions = std::map<int, size_t>;

bool stays_at(int index, const Dimensions& dimensions, const Formula& formula) {
  const auto assigned = formula.kind == Formula::Kind::kRead ? dimensions.find(formula.source) : dimensions.end();
  if (assigned != dimensions.end() && formula.subscripts[assigned->second] != Formula::Subscript{index, 0})
    return false;
  return std::ranges::all_of(formula.operands, [&](const Formula& part) { return stays_at(index, dimensions, part); });
}

bool is_independent(const Recurrence& op, int index) {
  Dimensions dimensions;
  for (const auto* assignments : {&op.start, &op.step}) {
    for (const auto& [array, indices, value] : *assignments) {
      const size_t dimension = std::ranges::find(indices, index) - indices.begin();
      if (dimension == indices.size() || dimensions.emplace(array, dimension).first->second != dimension) return false;
    }
  }
  return std::ranges::all_of(op.step, [&](const auto& next) { return stays_at(index, dimensions, next.value); });
}

}  // namespace

int64_t Recurrence::Array::size() const { return shape[0] * stride(0); }

int64_t Recurrence::Array::stride(size_t dimension) const {
  return std::accumulate(shape.begin() + dimension + 1, shape.end(), int64_t{1}, std::multiplies());
}

int64_t Recurrence::floats_in(Array::Home home) const {
  int64_t total = 0;
  for (const Array& array : arrays) total += array.home == home ? array.size() : 0;
  return total;
}

std::optional<int> Recurrence::independent_index() const {
  std::optional<int> best;
  for (const int index : step.back().indices) {
    if ((!best || index_sizes[index] > index_sizes[*best]) && is_independent(*this, index)) best = index;
  }
  return best;
}

}  // namespace ingot
