// Flash attention for one warp's 16 queries, on tensor cores. They are 16 rows of a prompt, or heads of a generated
// row.
#pragma once

#include "cache.cuh"

// Rows are 16 bytes longer than they need be, so that the eight that ldmatrix reads are in different banks.
template <int kKeys>
struct KeyTile {
  u16 keys[kKeys][kPaddedKey + 8];
  u16 values[kKeys][kPaddedValue + 8];

  // Starts to copy the tokens from `first` on. Those outside [begin, end) become zeros: a page may hold anything there.
  template <int kThreads>
  void fetch(const CachedHead& cache, int first, int begin, int end, int thread) {
    const CacheEntry entry = cache[first];
    const auto copy = [&]<int kWidth>(auto& to, const u16* from) {
#pragma unroll
      for (int i = 0; i < kKeys * kWidth; i += kThreads * 8) {
        const u32 at = i + thread * 8;
        if (i + kThreads * 8 > kKeys * kWidth && at >= kKeys * kWidth) break;
        const int index = first + at / kWidth;
        copy_async(&to[at / kWidth][at % kWidth], from + at, index >= begin && index < end);
      }
    };
    copy.template operator()<kPaddedKey>(keys, entry.key);
    copy.template operator()<kPaddedValue>(values, entry.value);
  }
};

// Four 8 x 8 matrices, whose rows the lanes name in order.
template <bool kTransposed>
inline Fragment load_matrices(const u16* row) {
  Fragment result;
  u32(&r)[4] = result.pairs;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
  return result;
}

// Lane 4g + t works on queries g and g + 8, which are its halves 0 and 1.
struct Flash {
  Fragment queries[kPaddedKey / 16];
  int begin[2], end[2];  // what each sees
  float top[2] = {kLowestScore, kLowestScore};
  float total[2] = {};  // of this lane's keys
  float sums[kPaddedValue / 8][4] = {};

  // `first` is the tile's first cache index.
  template <int kKeys>
  __forceinline__ void attend(const KeyTile<kKeys>& tile, int first) {
    const int lane = lane_index();
    float scores[kKeys / 8][4] = {};
#pragma unroll
    for (int step = 0; step < kPaddedKey / 16; ++step) {
#pragma unroll
      for (int i = 0; i < kKeys / 16; ++i) {
        const Fragment b =
            load_matrices<false>(&tile.keys[i * 16 + lane / 16 * 8 + lane % 8][step * 16 + lane / 8 % 2 * 8]);
        mma(scores[2 * i], queries[step], b.pairs[0], b.pairs[1]);
        mma(scores[2 * i + 1], queries[step], b.pairs[2], b.pairs[3]);
      }
    }
    weigh(scores, first);
#pragma unroll
    for (int i = 0; i < kKeys / 16; ++i) {
      const float (&low)[4] = scores[2 * i], (&high)[4] = scores[2 * i + 1];
      const Fragment weights = {pack_halves(low[0], low[1]), pack_halves(low[2], low[3]), pack_halves(high[0], high[1]),
                                pack_halves(high[2], high[3])};
#pragma unroll
      for (int step = 0; step < kPaddedValue / 16; ++step) {
        const Fragment b = load_matrices<true>(&tile.values[i * 16 + lane % 16][step * 16 + lane / 16 * 8]);
        mma(sums[2 * step], weights, b.pairs[0], b.pairs[1]);
        mma(sums[2 * step + 1], weights, b.pairs[2], b.pairs[3]);
      }
    }
  }

  // Turns products into softmax weights, and rescales what came before.
  template <int kEights>
  __forceinline__ void weigh(float (&scores)[kEights][4], int first) {
#pragma unroll
    for (int i = 0; i < kEights * 4; ++i) scores[i / 4][i % 4] = score_of(scores[i / 4][i % 4]);
    if (first < max(begin[0], begin[1]) || first + kEights * 8 > min(end[0], end[1])) {
#pragma unroll
      for (int i = 0; i < kEights * 4; ++i) {
        const int index = first + i / 4 * 8 + lane_index() % 4 * 2 + i % 2, half = i % 4 / 2;
        if (index < begin[half] || index >= end[half]) scores[i / 4][i % 4] = -kInfinity;
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float new_top = top[half];
#pragma unroll
      for (int i = 0; i < kEights * 2; ++i) new_top = maximum(new_top, scores[i / 2][half * 2 + i % 2]);
      new_top = warp_reduce<4>(new_top, Maximum{});
      const float decay = fast_exp2(top[half] - new_top);
      top[half] = new_top;
      total[half] *= decay;
#pragma unroll
      for (int i = 0; i < kPaddedValue / 4; ++i) sums[i / 2][half * 2 + i % 2] *= decay;
#pragma unroll
      for (int i = 0; i < kEights * 2; ++i) {
        float& score = scores[i / 2][half * 2 + i % 2];
        score = fast_exp2(score - new_top);
        total[half] += score;
      }
    }
  }

  // Calls visit(column, sum) for the lane's part of one query's output.
  template <typename Visit>
  void each_sum(int half, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kPaddedValue / 4; ++i) {
      const int column = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
      if (column < kValueWidth) visit(column, sums[i / 2][half * 2 + i % 2]);
    }
  }
};
