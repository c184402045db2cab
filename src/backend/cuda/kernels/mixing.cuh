// Mixing a head, by one warp, to the same bits as mix_head in backend/cache_codec.h.
#pragma once

#include "common.cuh"

// Where this warp keeps its head.
inline float* held_head() {
  return reinterpret_cast<float*>(shared_bytes) + warp_index() * most(kKeyWidth, kValueWidth);
}

template <int kWidth>
inline void mix(float* head) {
  constexpr int kBlock = kWidth & -kWidth;
  __syncwarp();
#pragma unroll
  for (int stride = 1; stride < kBlock; stride *= 2) {
    for (int pair = lane_index(); pair < kWidth / 2; pair += 32) {
      const int at = pair / stride * 2 * stride + pair % stride;
      const float a = head[at], b = head[at + stride];
      head[at] = a + b;
      head[at + stride] = a - b;
    }
    __syncwarp();
  }
  for (int column = lane_index(); column < kWidth; column += 32) head[column] *= 1 / sqrtf(kBlock);
  __syncwarp();
}
