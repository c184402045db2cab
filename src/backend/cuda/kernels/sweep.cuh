// How a warp of attention_generated.cu passes over its keys: 16 of every kRound, through stages of its own.
#pragma once

#include "flash.cuh"

constexpr int kRound = kWarps * 16;
constexpr int kAllKeys = 0x7FFFFFFF;

template <typename Tile, int kCount, typename Cache>
class Sweep {
 public:
  // Over the tiles from `from` to `to`, in which the keys from `begin` to `end` are to be fetched.
  Sweep(Tile (&stages)[kCount], const Cache& cache, int from, int to, int begin, int end)
      : stages_(stages), cache_(cache), first_(from + warp_index() * 16), to_(to), begin_(begin), end_(end) {}

  // Starts the stages that are not yet started, as far as they need no key from `limit` on.
  __forceinline__ void fill(int limit = kAllKeys) {
#pragma unroll(kCount <= 2 ? kCount : 1)
    for (int stage = 0; stage < kCount; ++stage) {
      const int first = first_ + stage * kRound;
      if (stage == started_ && (limit == kAllKeys || first + 16 <= limit)) fetch(stage, first), ++started_;
    }
  }

  // Calls visit(tile, its first cache index).
  template <typename Visit>
  __forceinline__ void run(Visit visit) {
#pragma unroll 1
    for (int first = first_, stage = 0; first < to_; first += kRound, stage = stage + 1 == kCount ? 0 : stage + 1) {
      await_copies<kCount - 1>();
      __syncwarp();
      visit(stages_[stage], first);
      __syncwarp();
      fetch(stage, first + kCount * kRound);
    }
  }

 private:
  __forceinline__ void fetch(int stage, int first) {
    if (first < to_) fetch_keys<32>(stages_[stage], cache_, first, begin_, end_);
    commit_copies();
  }

  Tile* stages_;
  const Cache& cache_;
  int first_, to_, begin_, end_;
  int started_ = 0;
};

// By a warp.
inline void insert_key(KeyTile<16>& tile, int key, const KeyTile<1>& one) {
  const int column = lane_index() * 8;
  const auto copy = [](u16& to, const u16& from) {
    reinterpret_cast<uint4&>(to) = reinterpret_cast<const uint4&>(from);
  };
  if (column < kPaddedKey) copy(tile.keys[key][column], one.keys[0][column]);
  if (column < kPaddedValue) copy(tile.values[key][column], one.values[0][column]);
  __syncwarp();
}
