// Drawing a token from logits. A draw is keyed by seed and position, so it does not depend on what else ran.
//
// The token is the one with the highest logit / temperature + gumbel_noise among those kept, and the lowest of equals.
// That needs no sort and no running sum, so a GPU can draw the same token.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "base/token.h"

namespace ingot {

// The filters apply in this order, after the temperature, and each keeps all of a tie.
struct Draw {
  float temperature = 0;  // 0 takes the highest logit
  int top_k = 0;          // keeps tokens with fewer than this many above them; 0 for all
  float top_p = 1;        // keeps tokens with less than this share of what top_k kept above them
  float min_p = 0;        // keeps tokens at least this fraction as likely as the likeliest
  uint64_t seed = 0;
};

// What a draw gives when a logit is NaN or +infinity, or all are -infinity. Fed back as a row's token, it reads row 0.
constexpr Token kNoToken = -1;

// SplitMix64's finaliser.
constexpr uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// `index` is the cache index of the row whose logits these are.
constexpr uint64_t noise_bits(uint64_t seed, int32_t index, Token token) {
  return mix_bits(mix_bits(seed + 0x9E3779B97F4A7C15) + (static_cast<uint64_t>(index) << 32) + token);
}

inline float gumbel_noise(uint64_t seed, int32_t index, Token token) {
  const float uniform = (static_cast<float>(noise_bits(seed, index, token) >> 41) + 0.5F) * 0x1p-23F;
  return -std::log(-std::log(uniform));
}

Token draw_token(std::span<const float> logits, const Draw& draw, int32_t index);

}  // namespace ingot
