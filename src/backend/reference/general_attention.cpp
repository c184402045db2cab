#include "backend/reference/general_attention.h"

#include <algorithm>
#include <cmath>

namespace ingot::reference {
namespace {

// A table that the op lacks is one row of zeros.
class DistanceTable {
 public:
  DistanceTable(const std::optional<GeneralAttention::Table>& table, const Call& call, int head_width)
      : values_(table ? call.vector(table->weight) : std::vector<float>(head_width)),
        rows_(table ? table->rows : 1),
        head_width_(head_width) {}

  std::span<const float> at(int distance, int head) const {
    const int heads = values_.size() / rows_ / head_width_;
    return part(std::span(values_), std::min(distance, rows_ - 1) * heads + head % heads, head_width_);
  }

 private:
  std::vector<float> values_;
  int rows_, head_width_;
};

class Attender {
 public:
  Attender(const GeneralAttention& op, const Call& call, Cache& cache) : op_(op), call_(call), cache_(cache) {}

  void store(const Run& run, int row, int32_t index) const {
    std::vector<float> keys;
    for (int head = 0; head < slot_.heads; ++head) {
      std::ranges::copy(part(call_.input(1)[row], head, key_width_), std::back_inserter(keys));
      if (tagged_) keys.push_back(call_.input(3)[row][1]);
    }
    cache_.store(run, index, keys, call_.input(2)[row]);
  }

  void attend(const Run& run, int row, int32_t index, int head) const {
    const int key_head = head / (op_.heads / slot_.heads);
    const std::span<const float> query = part(call_.input(0)[row], head, key_width_);
    std::vector<int32_t> seen;
    std::vector<float> scores;
    for (int32_t j = slot_.window > 0 ? std::max(0, index - slot_.window + 1) : 0; j <= index; ++j) {
      if (op_.window > 0 && j >= op_.anchors && j <= index - op_.window) continue;
      const auto key = cache_.key(run, j, key_head);
      if (tagged_ && call_.input(3)[row][0] > key[key_width_]) continue;
      float score = op_.scale * (dot(query, key) + dot(query, keys_.at(index - j, head)));
      if (op_.soft_cap > 0) score = op_.soft_cap * std::tanh(score / op_.soft_cap);
      seen.push_back(j);
      scores.push_back(score + bias_.at(index - j, head)[0]);
    }
    if (seen.empty()) return;
    const float highest = std::ranges::max(scores);
    double total = 0;
    for (float& score : scores) total += score = std::exp(score - highest);
    const std::span<float> out = part(call_.output[row], head, slot_.value_width);
    for (size_t i = 0; i < seen.size(); ++i) {
      const auto value = cache_.value(run, seen[i], key_head);
      const std::span<const float> relative = values_.at(index - seen[i], head);
      const float weight = scores[i] / total;
      for (size_t column = 0; column < out.size(); ++column) out[column] += weight * (value[column] + relative[column]);
    }
  }

 private:
  const GeneralAttention& op_;
  const Call& call_;
  Cache& cache_;
  const CacheSlot& slot_ = cache_.slot();
  bool tagged_ = call_.inputs.size() > 3;
  int key_width_ = call_.input(0).width() / op_.heads;
  DistanceTable bias_{op_.bias, call_, 1}, keys_{op_.keys, call_, key_width_};
  DistanceTable values_{op_.values, call_, slot_.value_width};
};

}  // namespace

void apply(const GeneralAttention& op, const Call& call, Cache& cache) {
  const Attender attender(op, call, cache);
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) {
    attender.store(run, row, index);
    for (int head = 0; head < op.heads; ++head) attender.attend(run, row, index, head);
  });
}

}  // namespace ingot::reference
