// Flash attention over codes: a part of flash.cuh. Prompt rows share each tile, so theirs is unpacked as it is fetched.
// A generated row reads a key once, so its tile stays in codes, which unpack straight into operands.
#pragma once

// Like fetch_keys for f16, but it returns when they are there.
template <int kThreads, typename Tile>
__forceinline__ void fetch_keys(Tile& tile, const CodedHead& cache, int first, int begin, int end) {
  constexpr int kKeyPieces = kKeyBytes / 16, kValuePieces = kValueBytes / 16;
  constexpr int kKeyRounds = ceil_div(Tile::kKeys * kKeyPieces, kThreads);
  constexpr int kRounds = kKeyRounds + ceil_div(Tile::kKeys * kValuePieces, kThreads);
  const auto each_piece = [&](auto visit) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const bool is_key = round < kKeyRounds;
      const u32 at = (is_key ? round : round - kKeyRounds) * kThreads + threadIdx.x % kThreads;
      const u32 pieces = is_key ? kKeyPieces : kValuePieces;
      if (at < Tile::kKeys * pieces) visit(round, is_key, at, at / pieces, at % pieces * kPieceColumns);
    }
  };
  // All loads come before the stores, so that they wait for memory together.
  const CodedEntry entry = cache.coded(first);
  uint4 codes[kRounds];
  u16 scales[kRounds];
  each_piece([&](int round, bool is_key, u32 at, u32 key, u32 column) {
    codes[round] = reinterpret_cast<const uint4*>(is_key ? entry.key.codes : entry.value.codes)[at];
    scales[round] = (is_key ? &entry.key.scale(column) : entry.value.scales)[key];
  });
  each_piece([&](int round, bool is_key, u32, u32 key, u32 column) {
    const int index = first + key;
    const float scale = index >= begin && index < end ? Unpacked::scale(scales[round], 0) : 0;
    const Unpacked a(codes[round].x), b(codes[round].y), c(codes[round].z), d(codes[round].w);
#pragma unroll
    for (int i = 0; i < kUnitCodes; ++i) {
      const auto scaled = [&](const Unpacked& two) { return multiply_halves(two.pairs[i], pack_halves(scale, scale)); };
      u16* to = is_key ? tile.key_at(key, column + 8 * i) : tile.value_at(key, column + 8 * i);
      *reinterpret_cast<uint4*>(to) = {scaled(a), scaled(b), scaled(c), scaled(d)};
    }
  });
}

// Padded like a KeyTile.
struct CodedTile {
  static constexpr int kKeys = 16;

  u8 keys[kKeys][kKeyBytes + 16];
  u8 values[kKeys][kValueBytes + 16];
  u16 scales[kKeyScales + 1][kKeys];

  // Outside [begin, end) a page may hold anything. Any code is finite, and such scores are masked anyway.
  void hide(int first, int begin, int end) {
    if (first >= begin && first + kKeys <= end) return;
    const int index = first + lane_index();
    if (lane_index() < kKeys && (index < begin || index >= end)) scales[kKeyScales][lane_index()] = 0;
    __syncwarp();
  }

  // Of the lane's key `which` in an eight.
  float scale(int group, int eight, int which) const {
    return Unpacked::scale(reinterpret_cast<const u32*>(scales[group])[eight * 4 + lane_index() % 4], which);
  }

  // Calls visit(first column, keys 0 to 7, keys 8 to 15) for each piece. An odd last one is loaded with the padding.
  template <bool kTransposed, int kRowBytes, typename Visit>
  __forceinline__ static void each_piece(const u8 (&rows)[kKeys][kRowBytes], Visit visit) {
    constexpr int kPieces = kRowBytes / 16 - 1;
#pragma unroll
    for (int piece = 0; piece < kPieces; piece += 2) {
      const Fragment units = load_matrices<kTransposed>(&rows[lane_index() % 16][(piece + lane_index() / 16) * 16]);
      visit(piece * kPieceColumns, Unpacked(units.pairs[0]), Unpacked(units.pairs[1]));
      if (piece + 1 < kPieces) visit((piece + 1) * kPieceColumns, Unpacked(units.pairs[2]), Unpacked(units.pairs[3]));
    }
  }

  __forceinline__ void multiply_keys(const Fragment* queries, float (*scores)[4]) const {
    float products[2][4] = {};  // of one group
    each_piece<false>(keys, [&](int column, const Unpacked& low, const Unpacked& high) {
#pragma unroll
      for (int i = 0; i < kUnitCodes; i += 2) {
        mma(products[0], queries[column / 16 + i / 2], low.pairs[i], low.pairs[i + 1]);
        mma(products[1], queries[column / 16 + i / 2], high.pairs[i], high.pairs[i + 1]);
      }
      if ((column + kPieceColumns) % kKeyGroup != 0) return;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float &product = products[i / 4][i % 4], &score = scores[i / 4][i % 4];
        score = fmaf(product, scale(column / kKeyGroup, i / 4, i % 2), score);
        product = 0;
      }
    });
  }

  __forceinline__ void add_values(const Fragment* weights, float (*sums)[4]) const {
    Fragment scaled;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      scaled.pairs[i] =
          multiply_halves(weights->pairs[i], pack_halves(scale(kKeyScales, i / 2, 0), scale(kKeyScales, i / 2, 1)));
    }
    each_piece<true>(values, [&](int column, const Unpacked& low, const Unpacked& high) {
#pragma unroll
      for (int i = 0; i < kUnitCodes; ++i) mma(sums[column / 8 + i], scaled, low.pairs[i], high.pairs[i]);
    });
  }
};

// By a warp, which calls hide once they are there.
template <int kThreads>
__forceinline__ void fetch_keys(CodedTile& tile, const CodedHead& cache, int first, int /*begin*/, int /*end*/) {
  const CodedEntry entry = cache.coded(first);
  const auto copy = [&]<int kBytes>(u8(&rows)[CodedTile::kKeys][kBytes + 16], const u8* from) {
#pragma unroll
    for (int i = 0; i < CodedTile::kKeys * kBytes; i += 32 * 16) {
      const u32 at = i + lane_index() * 16;
      if (at < CodedTile::kKeys * kBytes) copy_async(&rows[at / kBytes][at % kBytes], from + at);
    }
  };
  copy.template operator()<kKeyBytes>(tile.keys, entry.key.codes);
  copy.template operator()<kValueBytes>(tile.values, entry.value.codes);
  const int row = lane_index() / 2, key = lane_index() % 2 * 8;
  if (row <= kKeyScales) copy_async(&tile.scales[row][key], entry.key.scales + row * kPageTokens + key);
}
