#include "backend/reference/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ingot::reference {
namespace {

// Turns scores into their softmax, in which the sink takes a share too.
void softmax(std::vector<float>& scores, float sink) {
  const float highest = std::max(std::ranges::max(scores), sink);
  double total = std::exp(sink - highest);
  for (float& score : scores) total += score = std::exp(score - highest);
  for (float& score : scores) score /= total;
}

void attend(const Attention& op, const Call& call, std::span<const Cache> caches, const Run& run, int row,
            int32_t index) {
  const CacheSlot& slot = caches[op.cache].slot();
  const auto cache_of = [&](int32_t at) -> const Cache& {
    return caches[at > index - kRecentTokens ? slot.recent_tier.value_or(op.cache) : op.cache];
  };
  const std::vector<float> sinks = call.vector(op.sink_logits, -std::numeric_limits<float>::infinity());
  const int32_t first = slot.window > 0 ? std::max(0, index - slot.window + 1) : 0;
  std::vector<float> scores(call.step.rows[row].visible_end - first);
  for (int head = 0; head < op.heads; ++head) {
    const int key_head = head / (op.heads / slot.heads);
    const std::span<const float> query = part(call.input(0)[row], head, slot.key_width);
    for (int i = 0; i < scores.size(); ++i) {
      scores[i] = op.scale * dot(query, cache_of(first + i).key(run, first + i, key_head));
      if (op.soft_cap > 0) scores[i] = op.soft_cap * std::tanh(scores[i] / op.soft_cap);
    }
    softmax(scores, sinks[head % sinks.size()]);
    const std::span<float> out = part(call.output[row], head, slot.value_width);
    for (int i = 0; i < scores.size(); ++i) {
      const std::span<const float> value = cache_of(first + i).value(run, first + i, key_head);
      for (size_t column = 0; column < out.size(); ++column) out[column] += scores[i] * value[column];
    }
  }
}

}  // namespace

void Cache::store(const Run& run, int32_t index, std::span<const float> keys, std::span<const float> values) {
  const PageId id = page_id(run, index);
  while (pages_.size() <= id) pages_.push_back({Matrix(kPageTokens, keys.size()), Matrix(kPageTokens, values.size())});
  const std::span<float> key = pages_[id].keys[index % kPageTokens], value = pages_[id].values[index % kPageTokens];
  std::ranges::copy(keys, key.begin());
  std::ranges::copy(values, value.begin());
  for (int head = 0; head < slot_.heads; ++head) {
    round_head(slot_, type_, true, part(key, head, slot_.key_width));
    round_head(slot_, type_, false, part(value, head, slot_.value_width));
  }
}

std::span<const float> Cache::key(const Run& run, int32_t index, int head) const {
  return part(pages_[page_id(run, index)].keys[index % kPageTokens], head, slot_.key_width);
}

std::span<const float> Cache::value(const Run& run, int32_t index, int head) const {
  return part(pages_[page_id(run, index)].values[index % kPageTokens], head, slot_.value_width);
}

void apply(const Attention& op, const Call& call, std::span<Cache> caches) {
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) {
    for (std::optional<SlotId> id = op.cache; id && call.inputs.size() > 1; id = caches[*id].slot().recent_tier) {
      caches[*id].store(run, index, call.input(1)[row], call.input(2)[row]);
    }
  });
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) { attend(op, call, caches, run, row, index); });
}

}  // namespace ingot::reference
