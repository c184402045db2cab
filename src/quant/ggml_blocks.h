// An unpacker for each of GGML's block layouts.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/half.h"

namespace ingot::ggml {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

// An unpacker returns this, so that the compiler knows that its stores alias nothing.
template <size_t kValues, size_t kSubScales = 0>
struct Block {
  std::array<uint8_t, kValues> codes;
  float scale;
  float offset;
  std::array<int8_t, kSubScales> sub_scales;
  std::array<uint8_t, kSubScales> sub_offsets;
};

template <typename Value>
Value load(const void* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline float load_f16(const void* bytes) { return float_from_f16(load<uint16_t>(bytes)); }
inline float load_bf16(const void* bytes) { return float_from_bf16(load<uint16_t>(bytes)); }

// The low halves of kBytes bytes, then their high halves.
template <int kBytes>
void split_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  // A loop of 16 would be unrolled first, and then not be vectorised.
#pragma GCC unroll 4
  for (int i = 0; i < kBytes; ++i) {
    codes[i] = bytes[i] & 15;
    codes[i + kBytes] = bytes[i] >> 4;
  }
}

// Bit r of each of 32 bytes says whether a code of row r gains `value`.
inline void add_high_bits(const uint8_t* bytes, uint8_t value, std::array<uint8_t, 256>& codes) {
  const auto bits = load<std::array<uint8_t, 32>>(bytes);
  for (int row = 0; row < 8; ++row) {
    const uint8_t mask = 1 << row;
    for (int i = 0; i < 32; ++i) codes[32 * row + i] |= (bits[i] & mask) != 0 ? value : 0;
  }
}

// f16 scale, 32 signed bytes.
inline Block<32> unpack_q8_0(const uint8_t* bytes) {
  Block<32> block{.scale = load_f16(bytes)};
  for (int i = 0; i < 32; ++i) block.codes[i] = bytes[2 + i] ^ 0x80;
  return block;
}

inline Block<32> unpack_four_bits(const uint8_t* nibbles, float scale, float offset) {
  Block<32> block{.scale = scale, .offset = offset};
  split_nibbles<16>(nibbles, block.codes.data());
  return block;
}

// 32 fifth bits, 16 bytes of nibbles.
inline Block<32> unpack_five_bits(const uint8_t* bytes, float scale, float offset) {
  // Each bit of the index, as bit 4 of a byte.
  static constexpr auto kSpread = [] {
    std::array<uint64_t, 256> spread{};
    for (int bits = 0; bits < 256; ++bits) {
      for (int i = 0; i < 8; ++i) spread[bits] |= static_cast<uint64_t>((bits >> i) & 1) << (8 * i + 4);
    }
    return spread;
  }();
  Block<32> block{.scale = scale, .offset = offset};
  split_nibbles<16>(bytes + 4, block.codes.data());
  auto words = std::bit_cast<std::array<uint64_t, 4>>(block.codes);
  for (int i = 0; i < 4; ++i) words[i] |= kSpread[bytes[i]];
  block.codes = std::bit_cast<std::array<uint8_t, 32>>(words);
  return block;
}

// The codes follow an f16 scale, and in the _1 types an f16 minimum too. IQ4_NL is laid out as Q4_0.
inline Block<32> unpack_q4_0(const uint8_t* bytes) { return unpack_four_bits(bytes + 2, load_f16(bytes), 0); }
inline Block<32> unpack_q5_0(const uint8_t* bytes) { return unpack_five_bits(bytes + 2, load_f16(bytes), 0); }

inline Block<32> unpack_q4_1(const uint8_t* bytes) {
  return unpack_four_bits(bytes + 4, load_f16(bytes), -load_f16(bytes + 2));
}

inline Block<32> unpack_q5_1(const uint8_t* bytes) {
  return unpack_five_bits(bytes + 4, load_f16(bytes), -load_f16(bytes + 2));
}

// A byte e for the scale 2^(e - 127), then nibbles. The table holds twice each value, so the scale is halved.
inline Block<32> unpack_mxfp4(const uint8_t* bytes) {
  return unpack_four_bits(bytes + 1, float_from_bf16(bytes[0] < 2 ? 0x20 << bytes[0] : (bytes[0] - 1) << 7), 0);
}

// f16 scale; eight 6-bit sub-scales, as 2 bytes of high pairs and 4 of nibbles; 16 bytes of nibbles for each group.
inline Block<256, 8> unpack_iq4_xs(const uint8_t* bytes) {
  Block<256, 8> block{.scale = load_f16(bytes)};
  for (int group = 0; group < 8; ++group) {
    const int low = (bytes[4 + group / 2] >> (group % 2 * 4)) & 15,
              high = (load<uint16_t>(bytes + 2) >> (2 * group)) & 3;
    block.sub_scales[group] = (low | high << 4) - 32;
    split_nibbles<16>(bytes + 8 + 16 * group, &block.codes[32 * group]);
  }
  return block;
}

// Twice 32 bytes, each of which holds a pair of bits for four rows of 32 codes.
inline Block<256, 16> unpack_k_pairs(const uint8_t* bytes, float scale, float offset) {
  Block<256, 16> block{.scale = scale, .offset = offset};
  const auto pairs = load<std::array<uint8_t, 64>>(bytes);
  for (int row = 0; row < 8; ++row) {
    for (int i = 0; i < 32; ++i) block.codes[32 * row + i] = (pairs[row / 4 * 32 + i] >> (row % 4 * 2)) & 3;
  }
  return block;
}

// 16 bytes of a sub-scale and a sub-offset each, bit pairs, f16 scale, f16 offset.
inline Block<256, 16> unpack_q2_k(const uint8_t* bytes) {
  Block<256, 16> block = unpack_k_pairs(bytes + 16, load_f16(bytes + 80), load_f16(bytes + 82));
  for (int group = 0; group < 16; ++group) {
    block.sub_scales[group] = bytes[group] & 15;
    block.sub_offsets[group] = bytes[group] >> 4;
  }
  return block;
}

// 32 bytes of third bits, bit pairs, sixteen 6-bit sub-scales as 8 bytes of nibbles and 4 of high pairs, f16 scale.
inline Block<256, 16> unpack_q3_k(const uint8_t* bytes) {
  Block<256, 16> block = unpack_k_pairs(bytes + 32, load_f16(bytes + 108), 0);
  add_high_bits(bytes, 4, block.codes);
  for (int group = 0; group < 16; ++group) {
    const int low = (bytes[96 + group % 8] >> (group / 8 * 4)) & 15,
              high = (bytes[104 + group % 4] >> (group / 4 * 2)) & 3;
    block.sub_scales[group] = (low | high << 4) - 32;
  }
  return block;
}

// What Q4_K and Q5_K share: f16 scale, f16 offset, and eight 6-bit sub-scales and sub-offsets in 12 bytes.
inline Block<256, 8> unpack_k_nibbles(const uint8_t* bytes, const uint8_t* nibbles) {
  Block<256, 8> block;
  block.scale = load_f16(bytes);
  block.offset = load_f16(bytes + 2);
  const uint8_t* packed = bytes + 4;
  for (int i = 0; i < 4; ++i) {
    block.sub_scales[i] = packed[i] & 63;
    block.sub_offsets[i] = packed[i + 4] & 63;
    block.sub_scales[i + 4] = (packed[i + 8] & 15) | ((packed[i] >> 6) << 4);
    block.sub_offsets[i + 4] = (packed[i + 8] >> 4) | ((packed[i + 4] >> 6) << 4);
  }
  for (int quarter = 0; quarter < 4; ++quarter) split_nibbles<32>(nibbles + 32 * quarter, &block.codes[64 * quarter]);
  return block;
}

inline Block<256, 8> unpack_q4_k(const uint8_t* bytes) { return unpack_k_nibbles(bytes, bytes + 16); }

// Before the nibbles come 32 bytes of fifth bits.
inline Block<256, 8> unpack_q5_k(const uint8_t* bytes) {
  Block<256, 8> block = unpack_k_nibbles(bytes, bytes + 48);
  add_high_bits(bytes + 16, 16, block.codes);
  return block;
}

// 128 bytes of nibbles, 64 of bit pairs, 16 signed sub-scales, f16 scale.
inline Block<256, 16> unpack_q6_k(const uint8_t* bytes) {
  Block<256, 16> block;
  block.scale = load_f16(bytes + 208);
  block.offset = 0;
  block.sub_scales = load<std::array<int8_t, 16>>(bytes + 192);
  block.sub_offsets = {};
  for (int half = 0; half < 2; ++half) {
    uint8_t* codes = &block.codes[128 * half];
    split_nibbles<64>(bytes + 64 * half, codes);
    const auto pairs = load<std::array<uint8_t, 32>>(bytes + 128 + 32 * half);
    for (int quarter = 0; quarter < 4; ++quarter) {
      for (int i = 0; i < 32; ++i) codes[32 * quarter + i] |= ((pairs[i] >> (2 * quarter)) & 3) << 4;
    }
  }
  return block;
}

}  // namespace ingot::ggml
