#include "engine/sampling.h"

#include <limits>
#include <vector>

#include "base/error.h"

namespace ingot {

void validate(const Sampling& sampling, int vocabulary) {
  require_between("temperature", sampling.draw.temperature, 0, 100);
  require_between("top_p", sampling.draw.top_p, 0, 1);
  require_between("min_p", sampling.draw.min_p, 0, 1);
  require_between("repetition_penalty", sampling.repetition_penalty, 0.01F, 100);
  require_between("presence_penalty", sampling.presence_penalty, -100, 100);
  require_between("frequency_penalty", sampling.frequency_penalty, -100, 100);
  if (sampling.draw.top_k < 0) fail("top_k must be 0 or more, not {}", sampling.draw.top_k);
  for (const auto& [token, bias] : sampling.bias) {
    if (token < 0 || token >= vocabulary) fail("logit_bias names token {}, but ids end at {}", token, vocabulary - 1);
    require_between("logit_bias", bias, -std::numeric_limits<float>::infinity(), 1e6F);
  }
}

void adjust_logits(const Sampling& sampling, std::span<const Token> prompt, std::span<const Token> output,
                   std::span<float> logits) {
  const auto for_each_distinct = [&](std::initializer_list<std::span<const Token>> texts, const auto& change) {
    std::vector<bool> seen(logits.size());
    for (const std::span<const Token> text : texts) {
      for (const Token token : text) {
        if (token >= logits.size() || seen[token]) continue;
        seen[token] = true;
        change(logits[token]);
      }
    }
  };
  for (const auto& [token, bias] : sampling.bias) logits[token] += bias;
  if (const float penalty = sampling.repetition_penalty; penalty != 1) {
    for_each_distinct({prompt, output}, [&](float& logit) { logit = logit > 0 ? logit / penalty : logit * penalty; });
  }
  for_each_distinct({output}, [&](float& logit) { logit -= sampling.presence_penalty; });
  for (const Token token : output) logits[token] -= sampling.frequency_penalty;
}

}  // namespace ingot
