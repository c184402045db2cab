#include "convert/budget.h"

#include <algorithm>

#include "base/error.h"

namespace ingot {
namespace {

double bits_of(const StorageType& type) { return 8.0 * type.block_bytes / type.block_values; }

// llama.cpp cannot read the trellis, so it serves only where GGML's types are all wider than the budget.
std::vector<const StorageType*> types_for(const Matrix& matrix, double bits) {
  if (matrix.type != nullptr) return {matrix.type};
  std::vector<const StorageType*> types;
  for (const StorageType* type : encoding::writable_types()) {
    if (matrix.columns % type->block_values == 0 && (type->codec || type == &kF16)) types.push_back(type);
  }
  const auto is_trellis = [](const StorageType* type) { return encoding::is_trellis(*type); };
  if (bits_of(**std::ranges::find_if_not(types, is_trellis)) < bits) std::erase_if(types, is_trellis);
  return types;
}

// What each type loses on some rows, beside what `unit` does.
std::vector<double> relative_losses(const Graph& graph, const Matrix& matrix, std::span<const StorageType* const> types,
                                    const StorageType& unit) {
  if (types.size() == 1) return {0};
  const Tensor& tensor = graph.weights[matrix.parts.back()];
  std::vector<int64_t> rows(std::min<int64_t>(16, tensor.rows()));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = (2 * i + 1) * tensor.rows() / (2 * rows.size());
  const Tensor chosen = select_rows(tensor, rows),
               sample = tensor_from_floats(tensor.name, chosen.shape, chosen.floats());
  const auto loss = [&](const StorageType& type) {
    return encoding::encoding_loss(sample, type, matrix.weighting.get());
  };
  const double usual = loss(unit);
  std::vector<double> losses;
  for (const StorageType* type : types) losses.push_back(type->codec && usual > 0 ? loss(*type) / usual : 0);
  return losses;
}

}  // namespace

Budget::Budget(double bits, const std::vector<Matrix>& matrices) {
  int64_t weights = 0, narrowest = 0;
  for (const Matrix& matrix : matrices) {
    narrowest += matrix.bytes(*options_.emplace_back(types_for(matrix, bits)).front());
    weights += matrix.rows * matrix.columns;
  }
  spare_bytes_ = static_cast<int64_t>(bits * weights / 8) - narrowest;
  if (spare_bytes_ < 0) {
    fail("{} bits a weight are too few: the narrowest types for this model take {:.3f}", bits,
         8.0 * narrowest / weights);
  }
}

// Again and again, takes the widening that removes the most harm for each byte, and still fits.
void Budget::spend(const Calibration& calibration, std::vector<Matrix>& matrices) const {
  const std::vector<double> harm = calibration.measure_harm(matrices, kQ4_0);
  std::vector<std::vector<double>> losses(matrices.size());
  ThreadPool(calibration.threads()).run(matrices.size(), [&](int i, int /*thread*/) {
    losses[i] = relative_losses(calibration.graph(), matrices[i], options_[i], kQ4_0);
  });
  std::vector<size_t> chosen(matrices.size());
  for (int64_t spare = spare_bytes_;;) {
    std::tuple<double, size_t, size_t, int64_t> best{};
    for (size_t i = 0; i < matrices.size(); ++i) {
      for (size_t option = chosen[i] + 1; option < options_[i].size(); ++option) {
        const int64_t cost = matrices[i].bytes(*options_[i][option]) - matrices[i].bytes(*options_[i][chosen[i]]);
        const double gain = harm[i] * (losses[i][chosen[i]] - losses[i][option]) / (cost + 1);
        if (cost <= spare && gain > std::get<0>(best)) best = {gain, i, option, cost};
      }
    }
    const auto [gain, i, option, cost] = best;
    if (gain == 0) break;
    chosen[i] = option;
    spare -= cost;
  }
  for (size_t i = 0; i < matrices.size(); ++i) matrices[i].type = options_[i][chosen[i]];
}

}  // namespace ingot
