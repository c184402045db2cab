// Mixing a head, by one warp, to the same bits as mix_head in backend/cache_codec.h.
#pragma once

#include "common.cuh"

// Where this warp keeps its head.
inline float* held_head() {
  return reinterpret_cast<float*>(shared_bytes) + warp_index() * most(kKeyWidth, kValueWidth);
}

// Lane l takes the columns l, l + 32 and so on.
template <int kWidth>
inline void mix(float* head) {
  constexpr int kBlock = kWidth & -kWidth, kOwn = ceil_div(kWidth, 32);
  __syncwarp();
  float values[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) values[i] = i * 32 + lane_index() < kWidth ? head[i * 32 + lane_index()] : 0;
#pragma unroll
  for (int stride = 1; stride < kBlock; stride *= 2) {
    float partners[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) partners[i] = stride < 32 ? exchange(values[i], stride) : values[i ^ stride / 32];
#pragma unroll
    for (int i = 0; i < kOwn; ++i)
      values[i] = partners[i] + (((i * 32 + lane_index()) & stride) == 0 ? values[i] : -values[i]);
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (i * 32 + lane_index() < kWidth) head[i * 32 + lane_index()] = values[i] * (1 / sqrtf(kBlock));
  }
  __syncwarp();
}

// Mixes attention's output again, which undoes the mixing of the values.
inline void unmix(float* head, float* output) {
  mix<kValueWidth>(head);
  for (int column = lane_index(); column < kValueWidth; column += 32) output[column] = head[column];
}
