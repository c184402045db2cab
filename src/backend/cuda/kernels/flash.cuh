// Flash attention for one warp's 16 queries, on tensor cores. They are 16 rows of a prompt, or heads of a generated
// row.
#pragma once

#include "cache.cuh"

// Rows are 16 bytes longer than they need be, so that the eight that ldmatrix reads are in different banks.
template <int kCount>
struct KeyTile {
  static constexpr int kKeys = kCount;
  static constexpr bool kWarpsAreFree = true;  // to skip a tile that others multiply

  u16 keys[kKeys][kPaddedKey + 8];
  u16 values[kKeys][kPaddedValue + 8];

  static KeyTile* in_shared_memory() { return reinterpret_cast<KeyTile*>(shared_bytes); }
  static void hold(const Fragment* /*queries*/) {}
  static void publish() {}

  u16* key_at(u32 key, u32 column) { return &keys[key][column]; }
  u16* value_at(u32 key, u32 column) { return &values[key][column]; }

  __forceinline__ void multiply_keys(const Fragment* queries, float (*scores)[4]) const {
    const int lane = lane_index();
#pragma unroll
    for (int step = 0; step < kPaddedKey / 16; ++step) {
#pragma unroll
      for (int i = 0; i < kKeys / 16; ++i) {
        const Fragment b = load_matrices<false>(&keys[i * 16 + lane / 16 * 8 + lane % 8][step * 16 + lane / 8 % 2 * 8]);
        mma(scores[2 * i], queries[step], b.pairs[0], b.pairs[1]);
        mma(scores[2 * i + 1], queries[step], b.pairs[2], b.pairs[3]);
      }
    }
  }

  __forceinline__ void add_values(const Fragment* weights, float (*sums)[4]) const {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < kKeys / 16; ++i) {
#pragma unroll
      for (int step = 0; step < kPaddedValue / 16; ++step) {
        const Fragment b = load_matrices<true>(&values[i * 16 + lane % 16][step * 16 + lane / 16 * 8]);
        mma(sums[2 * step], weights[i], b.pairs[0], b.pairs[1]);
        mma(sums[2 * step + 1], weights[i], b.pairs[2], b.pairs[3]);
      }
    }
  }
};

// Starts to copy the tokens from `first` on. Those outside [begin, end) become zeros: a page may hold anything there.
template <int kThreads, typename Tile>
__forceinline__ void fetch_keys(Tile& tile, const CachedHead& cache, int first, int begin, int end) {
  const CacheEntry entry = cache[first];
  const auto copy = [&]<int kWidth>(const u16* from, auto place) {
#pragma unroll
    for (int i = 0; i < Tile::kKeys * kWidth; i += kThreads * 8) {
      const u32 at = i + threadIdx.x % kThreads * 8;
      if (i + kThreads * 8 > Tile::kKeys * kWidth && at >= Tile::kKeys * kWidth) break;
      const int index = first + at / kWidth;
      copy_async(place(at / kWidth, at % kWidth), from + at, index >= begin && index < end);
    }
  };
  copy.template operator()<kPaddedKey>(entry.key, [&](u32 key, u32 column) { return tile.key_at(key, column); });
  copy.template operator()<kPaddedValue>(entry.value, [&](u32 key, u32 column) { return tile.value_at(key, column); });
}

#if CODE_BITS
#include "flash_coded.cuh"
#endif

// Lane 4g + t works on queries g and g + 8, which are its halves 0 and 1.
struct Flash {
  Fragment queries[kPaddedKey / 16];
  int begin[2], end[2];  // what each sees
  float top[2] = {kLowestScore, kLowestScore};
  float total[2] = {};  // of this lane's keys
  float sums[kPaddedValue / 8][4] = {};

  // `first` is the tile's first cache index. With one half, the other's results mean nothing.
  template <int kHalves = 2, typename Tile>
  __forceinline__ void attend(const Tile& tile, int first) {
    float scores[Tile::kKeys / 8][4] = {};
    tile.multiply_keys(queries, scores);
    weigh<kHalves>(scores, first);
    Fragment weights[Tile::kKeys / 16];
#pragma unroll
    for (int i = 0; i < Tile::kKeys / 4; ++i) {
      weights[i / 4].pairs[i % 4] =
          i % 2 < kHalves ? pack_halves(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]) : 0;
    }
    tile.add_values(weights, sums);
  }

  // Turns products into softmax weights, and rescales what came before.
  template <int kHalves, int kEights>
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
    for (int half = 0; half < kHalves; ++half) {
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
