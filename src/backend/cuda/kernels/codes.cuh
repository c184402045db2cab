// The ways in which a block of a tile holds its codes, in 128 * kBits bytes. packing.cpp writes them.
//
// pair(step, half, which) is two of the lane's codes in row g + 8 * half, as the low bits of two f16s: those at columns
// 2t and 2t + 1 of the step or, if `which`, eight further on. They come gain(half) times too large, which the row's
// exponent undoes. Logic and shifts issue at half the rate of arithmetic, so each layout is chosen to need few.
#pragma once

#include "levels.cuh"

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

// A quad is the lane's four codes of one row and step, a byte each: the even bytes are one pair, and the odd the other.
inline u32 pair_of_quad(u32 quad, int which) { return __byte_perm(quad, 0, which == 0 ? 0x4240 : 0x4341); }

// kWidth words for each lane.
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

  u32 word(int index) const { return loads[index / 4].at[index % 4]; }

  // kWidth bits of each code of a quad, moved up to bit `place` of its byte.
  u32 quad(int index, int place) const {
    const int shift = index % (8 / kWidth) * kWidth - place;
    const u32 bits = word(index / (8 / kWidth));
    return (shift >= 0 ? bits >> shift : bits << -shift) & ((1U << kWidth) - 1) * 0x01010101U << place;
  }
};

template <>
struct Plane<0> {
  explicit Plane(const u8*) {}
  u32 quad(int, int) const { return 0; }
};

// 1, 2, 5, 6 or 8 bits, as a plane for each set bit of that width, the widest first.
template <int kCodeBits>
struct Planes {
  static constexpr int kBits = kCodeBits, kLowBits = kBits == 5 || kBits == 6 ? 4 : kBits;
  static constexpr int gain(int) { return 1; }

  Plane<kLowBits> low;
  Plane<kBits - kLowBits> high;

  explicit Planes(const u8* block) : low(block), high(block + kLowBits * 128) {}

  u32 pair(int step, int half, int which) const {
    return pair_of_quad(low.quad(2 * step + half, 0) | high.quad(2 * step + half, kLowBits), which);
  }
};

// 3 or 4 bits, as a word of nibbles for each step. At 3 bits, the last step's are the top bits of the others' nibbles.
template <int kCodeBits>
struct NibbleWords {
  static constexpr int kBits = kCodeBits, kFirstWords = kBits == 4 ? 4 : 2;

  Plane<kFirstWords> first;
  Plane<kBits - kFirstWords> last;

  explicit NibbleWords(const u8* block) : first(block), last(block + kFirstWords * 128) {}

  u32 word(int step) const {
    if constexpr (kBits == 4) {
      return first.word(step);
    } else {
      if (step < 3) return (step < 2 ? first.word(step) : last.word(0)) & 0x77777777;
      return (first.word(0) >> 3 & 0x11111111) | (first.word(1) >> 2 & 0x22222222) | (last.word(0) >> 1 & 0x44444444);
    }
  }
};

// A word is the quad of row g with that of row g + 8 in its high nibbles, and codes are masked where they lie.
template <int kCodeBits>
struct Nibbles : NibbleWords<kCodeBits> {
  static constexpr int gain(int half) { return half == 0 ? 1 : 16; }

  explicit Nibbles(const u8* block) : NibbleWords<kCodeBits>(block) {}

  u32 pair(int step, int half, int which) const { return this->word(step) >> 8 * which & 0x000F000F << 4 * half; }
};

// Each half of a word is one row's quad. The codes that it gives are levels plus 128.
template <int kCodeBits, typename Table>
struct TableNibbles : NibbleWords<kCodeBits> {
  static constexpr int gain(int) { return 1; }

  explicit TableNibbles(const u8* block) : NibbleWords<kCodeBits>(block) {}

  u32 pair(int step, int half, int which) const {
    const u32 codes = this->word(step) >> 16 * half;
    return pair_of_quad(kCodeBits == 4 ? Table::among_sixteen(codes) : Table::among_eight(codes), which);
  }
};

// The rings of quant/trellis.h, of rows g and g + 8 one after the other, as [16 bytes of them][g]. A lane turns both by
// its own column, after which every window is at a fixed place.
template <int kCodeBits, u32 kMultiplier, u32 kIncrement>
struct Rings {
  static constexpr int kBits = kCodeBits, kWords = 2 * kBits;
  static constexpr int gain(int) { return 1; }

  u32 turned[2][kWords];

  explicit Rings(const u8* block) {
    Words<16> loads[kBits];
#pragma unroll
    for (int i = 0; i < kBits; ++i) loads[i] = load_words<16>(block + (i * 8 + lane_index() / 4) * 16);
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i) {
      const int next = i / kWords * kWords + (i + 1) % kWords;
      turned[i / kWords][i % kWords] =
          __funnelshift_r(loads[i / 4].at[i % 4], loads[next / 4].at[next % 4], (6 - lane_index() % 4 * 2) * kBits);
    }
  }

  // Of the window that is `index` weights from the lane's last. Its hash plus 3, times 64, has the code in byte 1.
  u32 hash(int half, int index) const {
    const int word = index * kBits / 32, shift = index * kBits % 32;
    const u32 state = __funnelshift_r(turned[half][word], turned[half][(word + 1) % kWords], shift) & 0xFFF;
    u32 sum;
    asm("dp4a.u32.u32 %0, %1, 0x40404040, 192;" : "=r"(sum) : "r"(state * kMultiplier + kIncrement));
    return sum;
  }

  u32 pair(int step, int half, int which) const {
    const int index = 56 - 16 * step - 8 * which;
    return __byte_perm(hash(half, index + 1), hash(half, index), 0x6521);
  }
};
