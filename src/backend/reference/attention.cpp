#include "backend/reference/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/half.h"

namespace ingot::reference {
namespace {

// Turns scores into their softmax, in which the sink takes a share too.
void softmax(std::vector<float>& scores, float sink) {
  const float highest = std::max(std::ranges::max(scores), sink);
  double total = std::exp(sink - highest);
  for (float& score : scores) total += score = std::exp(score - highest);
  for (float& score : scores) score /= total;
}

void attend(const Attention& op, const Call& call, const Cache& cache, const Run& run, int row, int32_t index) {
  const CacheSlot& slot = cache.slot();
  const std::vector<float> sinks = call.vector(op.sink_logits, -std::numeric_limits<float>::infinity());
  const int32_t first = slot.window > 0 ? std::max(0, index - slot.window + 1) : 0;
  std::vector<float> scores(call.step.rows[row].visible_end - first);
  for (int head = 0; head < op.heads; ++head) {
    const int key_head = head / (op.heads / slot.heads);
    const std::span<const float> query = part(call.input(0)[row], head, slot.key_width);
    for (int i = 0; i < scores.size(); ++i) {
      scores[i] = op.scale * dot(query, cache.key(run, first + i, key_head));
      if (op.soft_cap > 0) scores[i] = op.soft_cap * std::tanh(scores[i] / op.soft_cap);
    }
    softmax(scores, sinks[head % sinks.size()]);
    const std::span<float> out = part(call.output[row], head, slot.value_width);
    for (int i = 0; i < scores.size(); ++i) {
      const std::span<const float> value = cache.value(run, first + i, key_head);
      for (size_t column = 0; column < out.size(); ++column) out[column] += scores[i] * value[column];
    }
  }
}

}  // namespace

void Cache::store(const Run& run, int32_t index, std::span<const float> keys, std::span<const float> values) {
  const PageId id = page_id(run, index);
  while (pages_.size() <= id) pages_.push_back({Matrix(kPageTokens, keys.size()), Matrix(kPageTokens, values.size())});
  const auto round = [&](float x) { return type_ == CacheType::kF16 ? float_from_f16(f16_from_float(x)) : x; };
  std::ranges::transform(keys, pages_[id].keys[index % kPageTokens].begin(), round);
  std::ranges::transform(values, pages_[id].values[index % kPageTokens].begin(), round);
}

std::span<const float> Cache::key(const Run& run, int32_t index, int head) const {
  return part(pages_[page_id(run, index)].keys[index % kPageTokens], head, slot_.key_width);
}

std::span<const float> Cache::value(const Run& run, int32_t index, int head) const {
  return part(pages_[page_id(run, index)].values[index % kPageTokens], head, slot_.value_width);
}

void apply(const Attention& op, const Call& call, Cache& cache) {
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) {
    if (call.inputs.size() > 1) cache.store(run, index, call.input(1)[row], call.input(2)[row]);
  });
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) { attend(op, call, cache, run, row, index); });
}

}  // namespace ingot::reference
