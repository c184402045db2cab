// Packed weights, and how a warp turns them into f16 left operands. packing.cpp writes this layout.
//
// A matrix is tiles of 16 rows; a tile is chunks along the row; a chunk is blocks of 64 columns, then their scales. A
// block is four steps of 16 columns, with each lane's part of the fragments side by side, so nothing is shuffled.
// A row's weights are what its tile gives, times 2 ^ its exponent, which puts any type in the best part of f16's range.
#pragma once

#include "codes.cuh"

// F16 and BF16, as f16: a block is [step][lane] fragments.
struct Halves {
  static constexpr int kParts = 1;
  static constexpr int kColumns = kBlockColumns;
  static constexpr int kBytes = kTileRows * kColumns * 2;

  struct Block {
    const u8* own;

    Block(const u8* chunk, int) : own(chunk + lane_index() * 16) {}

    Fragment fragment(int step, int = 0) const {
      const auto words = load_words<16>(own + step * 512);
      return {words.at[0], words.at[1], words.at[2], words.at[3]};
    }

    // Number `item` of the lane's four weights in row g + 8 * half.
    float weight(int step, int half, int item) const {
      return half_of(fragment(step).pairs[item / 2 * 2 + half], item % 2);
    }
  };
};

// F32: a block is [first or last two pairs of the fragment][step][lane]. Its second part is what rounding the first
// left.
struct Floats {
  static constexpr int kParts = 2;
  static constexpr int kColumns = kBlockColumns;
  static constexpr int kBytes = kTileRows * kColumns * 4;

  struct Block {
    const u8* own;

    Block(const u8* chunk, int) : own(chunk + lane_index() * 16) {}

    float weight(int step, int half, int item) const {
      return __uint_as_float(load_words<16>(own + (item / 2 * 4 + step) * 512).at[half * 2 + item % 2]);
    }

    Fragment fragment(int step, int part) const {
      Fragment result;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float first = weight(step, i % 2, i / 2 * 2), second = weight(step, i % 2, i / 2 * 2 + 1);
        const u32 high = pack_halves(first, second);
        result.pairs[i] = part == 0 ? high : pack_halves(first - half_of(high, 0), second - half_of(high, 1));
      }
      return result;
    }
  };
};

// For rows g and g + 8, an entry of kEntryBytes for each kGroup columns: [block][g][group of the block].
template <int kGroup, int kEntryBytes>
struct GroupEntries {
  static constexpr int kLoadBytes = most(1, kBlockColumns / kGroup) * kEntryBytes;
  decltype(load_words<kLoadBytes>(nullptr)) words;

  void load(const u8* entries, int block) {
    words =
        load_words<kLoadBytes>(entries + (block / most(1, kGroup / kBlockColumns) * 8 + lane_index() / 4) * kLoadBytes);
  }

  u32 word(int step, int index) const { return words.at[step * 16 / kGroup * kEntryBytes / 4 + index]; }

  // Two bytes of the entry, as the low bytes of a pair whose high bytes are `high`.
  u32 byte_pair(int step, int index, u32 high) const {
    const int byte = step * 16 / kGroup * kEntryBytes + 2 * index;
    return __byte_perm(words.at[byte / 4], high, 0x4140 + byte % 4 * 0x0101);
  }
};

// A Codec. A code in the low bits of an f16 is the subnormal code * 2^-24, so one fma makes two weights from two codes.
// Codes is one of the types in codes.cuh.
template <typename Codes, int kChunkColumns, int kZeroPoint, int kGroup, int kScaleGroup, bool kHasOffset>
struct Coded {
  static constexpr int kParts = 1;
  static constexpr int kColumns = kChunkColumns;
  static constexpr bool kHasSubScales = kGroup != kScaleGroup;
  static constexpr int kScaleBytes = kHasOffset ? 8 : 4;     // f16 scales, then f16 offsets, negated
  static constexpr int kSubScaleBytes = kHasOffset ? 4 : 2;  // sub-scales plus 128, then sub-offsets
  static constexpr int kScalesAt = kColumns * 2 * Codes::kBits;
  static constexpr int kSubScalesAt = kScalesAt + kColumns / kScaleGroup * 8 * kScaleBytes;
  static constexpr int kBytes = kSubScalesAt + (kHasSubScales ? kColumns / kGroup * 8 * kSubScaleBytes : 0);

  struct Block {
    Codes codes;
    GroupEntries<kScaleGroup, kScaleBytes> scales;
    GroupEntries<kGroup, kSubScaleBytes> sub_scales;

    Block(const u8* chunk, int block) : codes(chunk + block * 128 * Codes::kBits) {
      scales.load(chunk + kScalesAt, block);
      if constexpr (kHasSubScales) sub_scales.load(chunk + kSubScalesAt, block);
    }

    // 0x6400 | byte is 1024 + byte, and 0x6480 is 1024 + 128.
    u32 sub_scale(int step) const { return subtract_halves(sub_scales.byte_pair(step, 0, 0x64), 0x64806480); }
    // Times 2^-24. Offsets with no sub-offsets are stored 256 times smaller.
    u32 sub_offset(int step) const { return kHasSubScales ? sub_scales.byte_pair(step, 1, 0) : 0x01000100; }

    Fragment fragment(int step, int = 0) const {
      constexpr u32 kMinusZeroPoint = 0x80008000U | kZeroPoint * Codes::gain(0) | kZeroPoint * Codes::gain(1) << 16;
      u32 scale = scales.word(step, 0), offset = 0;
      if constexpr (kHasSubScales) scale = multiply_halves(scale, sub_scale(step));
      if constexpr (kHasOffset) offset = multiply_halves(scales.word(step, 1), sub_offset(step));
      if constexpr (kZeroPoint != 0) offset = fma_halves(scale, kMinusZeroPoint, offset);
      Fragment result;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        result.pairs[i] =
            fma_halves(codes.pair(step, i % 2, i / 2), repeat_half(scale, i % 2), repeat_half(offset, i % 2));
      }
      return result;
    }

    // As in Halves, and not rounded to f16.
    float weight(int step, int half, int item) const {
      float scale = half_of(scales.word(step, 0), half) * 0x1p-24F, offset = 0;
      if constexpr (kHasSubScales) scale *= half_of(sub_scale(step), half);
      if constexpr (kHasOffset) offset = half_of(scales.word(step, 1), half) * half_of(sub_offset(step), half);
      const int code = codes.pair(step, half, item / 2) >> item % 2 * 16 & 0xFFFF;
      return scale * (code - kZeroPoint * Codes::gain(half)) + offset;
    }
  };
};

// Brings consecutive chunks of a tile through a warp's own ring in shared memory, so warps never wait for each other.
template <int kRingBytes>
struct TileStream {
  template <typename Format>
  static constexpr int kStages = least(8, kRingBytes / Format::kBytes);

  u8* ring;
  const u8* next;  // the first chunk that is not yet asked for
  int left;        // chunks from there on
  int stage = 0;

  // Fills a stage, and moves to the next. The caller commits the copies.
  template <typename Format>
  void refill() {
    __syncwarp();
    if (left > 0) {
#pragma unroll
      for (int first = 0; first < Format::kBytes; first += 512) {
        const int at = first + lane_index() * 16;
        if (first + 512 > Format::kBytes && at >= Format::kBytes) break;
        copy_async(chunk<Format>() + at, next + at);
      }
    }
    next += Format::kBytes;
    --left;
    stage = stage + 1 == kStages<Format> ? 0 : stage + 1;
  }

  // Waits for the oldest stage.
  template <typename Format>
  void await() const {
    await_copies<kStages<Format> - 1>();
    __syncwarp();
  }

  template <typename Format>
  u8* chunk() const {
    return ring + stage * Format::kBytes;
  }
};
