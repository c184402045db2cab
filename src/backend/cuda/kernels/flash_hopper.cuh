// A KeyTile for Hopper, which four warps multiply together with wgmma. Widths must be multiples of 64.
#pragma once

#include "flash.cuh"
#include "hopper.cuh"

// [64 columns][key][128 swizzled bytes]. The keys are a right operand as they lie, and the values a transposed one.
struct SwizzledKeyTile {
  static constexpr int kKeys = 64;
  static constexpr bool kWarpsAreFree = false;

  u16 keys[kPaddedKey / 64][kKeys][64];
  u16 values[kPaddedValue / 64][kKeys][64];

  static SwizzledKeyTile* in_shared_memory() { return reinterpret_cast<SwizzledKeyTile*>(swizzled_memory()); }
  static void publish() { share_with_async(); }

  u16* key_at(u32 key, u32 column) { return &keys[column / 64][key][column % 64 ^ key % 8 * 8]; }
  u16* value_at(u32 key, u32 column) { return &values[column / 64][key][column % 64 ^ key % 8 * 8]; }

  // They follow the two tiles, laid out like keys. They must not stay in registers: ptxas 13.0 may overwrite a left
  // operand after its wgmma, though the loop needs it again.
  using Queries = u16[kPaddedKey / 64][kPromptTileRows][64];
  static Queries& held_queries() { return *reinterpret_cast<Queries*>(in_shared_memory() + 2); }

  static void hold(const Fragment* queries) {
#pragma unroll
    for (int i = 0; i < kPaddedKey / 4; ++i) {
      const u32 row = threadIdx.x / 32 * 16 + i % 2 * 8 + lane_index() / 4, column = i / 2 * 8 + lane_index() % 4 * 2;
      *reinterpret_cast<u32*>(&held_queries()[i / 16][row][column % 64 ^ row % 8 * 8]) = queries[i / 4].pairs[i % 4];
    }
  }

  void multiply_keys(const Fragment*, float (&scores)[kKeys / 8][4]) const {
    const u64 left = swizzled_operand(held_queries()[0][warp_index() / 4 * 64]), right = swizzled_operand(keys);
    complete(scores, [&] {
#pragma unroll
      for (int step = 0; step < kPaddedKey / 16; ++step) {
        const auto advance = [&](int rows) { return (step / 4 * rows * 128 + step % 4 * 32) / 16; };
        narrow_wgmma(scores, left + advance(kPromptTileRows), right + advance(kKeys));
      }
    });
  }

  void add_values(Fragment (&weights)[kKeys / 16], float (&sums)[kPaddedValue / 8][4]) const {
    const u64 operand = swizzled_operand(values);
#pragma unroll
    for (Fragment& fragment : weights) pin(fragment.pairs);
    complete(sums, [&] {
#pragma unroll
      for (int i = 0; i < kKeys / 16 * (kPaddedValue / 64); ++i) {
        const int step = i / (kPaddedValue / 64), slab = i % (kPaddedValue / 64);
        transposed_wgmma(sums + slab * 8, weights[step], operand + (slab * kKeys + step * 16) * 128 / 16);
      }
    });
  }

  template <typename Sums, typename Issue>
  __forceinline__ static void complete(Sums& sums, Issue issue) {
    pin(sums);
    begin_wgmmas();
    issue();
    commit_wgmmas();
    await_wgmmas<0>();
    pin(sums);
  }
};
