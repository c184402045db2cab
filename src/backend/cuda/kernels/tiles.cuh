// Packed weights, and how a warp turns them into f16 left operands. packing.cpp writes this layout.
//
// A matrix is tiles of 16 rows; a tile is chunks along the row; a chunk is blocks of 64 columns, then their scales. A
// block is four steps of 16 columns, with each lane's part of the fragments side by side, so nothing is shuffled.
// A row's weights are what its tile gives, times 2 ^ its exponent, which puts any type in the best part of f16's range.
#pragma once

#include "common.cuh"

// kBytes of aligned memory, in one load.
template <int kBytes>
struct alignas(kBytes) Words {
  u32 at[kBytes / 4];
};

template <int kBytes>
inline auto load_words(const u8* from) {
  if constexpr (kBytes < 4) {
    return Words<4>{*reinterpret_cast<const u16*>(from)};
  } else {
    return *reinterpret_cast<const Words<kBytes>*>(from);
  }
}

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

// kWidth bits of each of a lane's 32 codes in a block. A quad is the lane's four codes of one row and step, a byte
// each: the even bytes are one pair of its fragment, and the odd bytes the other.
template <int kWidth>
struct Plane {
  static constexpr int kLoadBytes = least(16, 4 * kWidth);
  Words<kLoadBytes> loads[4 * kWidth / kLoadBytes];

  explicit Plane(const u8* plane) {
#pragma unroll
    for (int i = 0; i < 4 * kWidth / kLoadBytes; ++i) {
      loads[i] = load_words<kLoadBytes>(plane + (i * 32 + lane_index()) * kLoadBytes);
    }
  }

  // Moved up to bit `place` of each byte.
  u32 quad(int index, int place) const {
    const int word = index / (8 / kWidth), shift = index % (8 / kWidth) * kWidth - place;
    const u32 bits = loads[word / 4].at[word % 4];
    return (shift >= 0 ? bits >> shift : bits << -shift) & ((1U << kWidth) - 1) * 0x01010101U << place;
  }
};

template <>
struct Plane<0> {
  explicit Plane(const u8*) {}
  u32 quad(int, int) const { return 0; }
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
// kTable is four words of levels plus 128, or nothing.
template <int kBits, int kZeroPoint, int kGroup, int kScaleGroup, bool kHasOffset, u32... kTable>
struct Coded {
  static constexpr int kParts = 1;
  static constexpr int kColumns = most(kBlockColumns, kScaleGroup);
  static constexpr bool kHasSubScales = kGroup != kScaleGroup;
  // Plain 4-bit codes are masked where they lie, so those of row g + 8 are 16 times larger, and its exponent smaller.
  static constexpr int kUpperGain = kBits == 4 && sizeof...(kTable) == 0 ? 16 : 1;
  static constexpr int kLowBits = kBits == 8 ? 8 : kBits >= 4 ? 4 : kBits >= 2 ? 2 : 1;
  static constexpr int kScaleBytes = kHasOffset ? 8 : 4;     // f16 scales, then f16 offsets, negated
  static constexpr int kSubScaleBytes = kHasOffset ? 4 : 2;  // sub-scales plus 128, then sub-offsets
  static constexpr int kScalesAt = kColumns * 2 * kBits;
  static constexpr int kSubScalesAt = kScalesAt + kColumns / kScaleGroup * 8 * kScaleBytes;
  static constexpr int kBytes = kSubScalesAt + (kHasSubScales ? kColumns / kGroup * 8 * kSubScaleBytes : 0);

  struct Block {
    Plane<kLowBits> low;
    Plane<kBits - kLowBits> high;
    GroupEntries<kScaleGroup, kScaleBytes> scales;
    GroupEntries<kGroup, kSubScaleBytes> sub_scales;

    Block(const u8* chunk, int block)
        : low(chunk + block * 128 * kBits), high(chunk + (block * kBits + kLowBits) * 128) {
      scales.load(chunk + kScalesAt, block);
      if constexpr (kHasSubScales) sub_scales.load(chunk + kSubScalesAt, block);
    }

    u32 quad(int step, int half) const {
      const u32 codes = low.quad(2 * step + half, 0) | high.quad(2 * step + half, kLowBits);
      if constexpr (sizeof...(kTable) == 0) {
        return codes;
      } else {
        constexpr u32 kWords[] = {kTable...};
        const u32 nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420);
        return __byte_perm(__byte_perm(kWords[0], kWords[1], nibbles & 0x7777),
                           __byte_perm(kWords[2], kWords[3], nibbles & 0x7777), 0x3210 | (nibbles & 0x8888) >> 1);
      }
    }

    u32 code_pair(int step, int half, int pair) const {
      if constexpr (kUpperGain == 16)
        return low.loads[0].at[step] >> 8 * pair & 0x000F000F << 4 * half;
      else
        return __byte_perm(quad(step, half), 0, pair == 0 ? 0x4240 : 0x4341);
    }

    // 0x6400 | byte is 1024 + byte, and 0x6480 is 1024 + 128.
    u32 sub_scale(int step) const { return subtract_halves(sub_scales.byte_pair(step, 0, 0x64), 0x64806480); }
    // Times 2^-24. Offsets with no sub-offsets are stored 256 times smaller.
    u32 sub_offset(int step) const { return kHasSubScales ? sub_scales.byte_pair(step, 1, 0) : 0x01000100; }

    Fragment fragment(int step, int = 0) const {
      constexpr u32 kMinusZeroPoint = 0x80008000U | kZeroPoint | kZeroPoint * kUpperGain << 16;
      u32 scale = scales.word(step, 0), offset = 0;
      if constexpr (kHasSubScales) scale = multiply_halves(scale, sub_scale(step));
      if constexpr (kHasOffset) offset = multiply_halves(scales.word(step, 1), sub_offset(step));
      if constexpr (kZeroPoint != 0) offset = fma_halves(scale, kMinusZeroPoint, offset);
      Fragment result;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        result.pairs[i] =
            fma_halves(code_pair(step, i % 2, i / 2), repeat_half(scale, i % 2), repeat_half(offset, i % 2));
      }
      return result;
    }

    // As in Halves, and not rounded to f16.
    float weight(int step, int half, int item) const {
      float scale = half_of(scales.word(step, 0), half) * 0x1p-24F, offset = 0;
      if constexpr (kHasSubScales) scale *= half_of(sub_scale(step), half);
      if constexpr (kHasOffset) offset = half_of(scales.word(step, 1), half) * half_of(sub_offset(step), half);
      const int code = code_pair(step, half, item / 2) >> item % 2 * 16 & 255;
      return scale * (code - kZeroPoint * (half == 0 ? 1 : kUpperGain)) + offset;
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
