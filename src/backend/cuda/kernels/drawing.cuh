// What the two kernels of a draw share. backend/draw.h defines the token that they must find.
#pragma once

#include "common.cuh"

constexpr int kSliceTokens = ceil_div(kVocabulary, kDrawSlices);

struct Candidate {
  float score = -kInfinity;
  int token = kVocabulary;
};

inline Candidate exchange(Candidate value, int lanes) {
  return {exchange(value.score, lanes), __shfl_xor_sync(kAllLanes, value.token, lanes)};
}

struct Better {
  Candidate operator()(Candidate a, Candidate b) const {
    return b.score > a.score || (b.score == a.score && b.token < a.token) ? b : a;
  }
};

inline u64 mix_bits(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

inline float gumbel_noise(const DrawData& draw, int token) {
  const u64 bits = mix_bits(mix_bits(draw.seed + 0x9E3779B97F4A7C15) + (static_cast<u64>(draw.index) << 32) + token);
  return -logf(-logf((static_cast<u32>(bits >> 41) + 0.5F) * 0x1p-23F));
}

// Calls visit(token, logit) on a lane's share of a slice, but for logits of -infinity.
template <typename Visit>
inline void each_of_slice(const float* logits, int slice, Visit visit) {
  constexpr int kOwn = ceil_div(kSliceTokens, 32);
  const int first = slice * kSliceTokens + lane_index(), end = min(kVocabulary, (slice + 1) * kSliceTokens);
  float own[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) own[i] = first + i * 32 < end ? logits[first + i * 32] : -kInfinity;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (own[i] != -kInfinity) visit(first + i * 32, own[i]);
  }
}
