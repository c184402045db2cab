// Unpackers for GGML's codebook and ternary types. Each has so few distinct levels that it lowers to a table.
#pragma once

#include "quant/ggml_blocks.h"
#include "quant/iq_grids.h"

namespace ingot::ggml {

// The top bit of a code is its sign; in IQ1, the sign of the eighth that is added to -1, 0 or 1.
inline constexpr std::array<int8_t, 16> kIq1Levels = {-7, 1, 9, 0, -9, -1, 7};
inline constexpr std::array<int8_t, 16> kIq2Levels = {8, 25, 43, 0, -8, -25, -43};
inline constexpr std::array<int8_t, 16> kIq3XxsLevels = {4,  12,  20,  28,  36,  44,  52,  62,
                                                         -4, -12, -20, -28, -36, -44, -52, -62};
inline constexpr std::array<int8_t, 16> kIq3SLevels = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
inline constexpr std::array<int8_t, 16> kTernaryLevels = {-1, 0, 1, 2};

// Eight codes, from their indices of kBits each and a bit of `signs` each.
template <int kBits>
void expand_eight(uint32_t indices, uint32_t signs, uint8_t* codes) {
  for (int i = 0; i < 8; ++i) codes[i] = (indices >> kBits * i & ((1 << kBits) - 1)) | (signs >> i & 1) << kBits;
}

// Seven signs are stored, and the eighth makes their count even.
inline uint32_t with_parity(uint32_t bits) { return (bits & 127) | (std::popcount(bits & 127) & 1) << 7; }

inline int nibble(const uint8_t* bytes, int index) { return bytes[index / 2] >> index % 2 * 4 & 15; }

// f16 scale; for each group of 32, four indices and a word of four times seven signs and a sub-scale.
inline Block<256, 8> unpack_iq2_xxs(const uint8_t* bytes) {
  Block<256, 8> block{.scale = load_f16(bytes) / 8};
  for (int eight = 0; eight < 32; ++eight) {
    const uint8_t* group = bytes + 2 + eight / 4 * 8;
    const auto word = load<uint32_t>(group + 4);
    block.sub_scales[eight / 4] = 2 * (word >> 28) + 1;
    expand_eight<2>(kIq2XxsGrid[group[eight % 4]], with_parity(word >> eight % 4 * 7), &block.codes[8 * eight]);
  }
  return block;
}

// f16 scale; 32 times a 9-bit index under seven signs; 16 sub-scales.
inline Block<256, 16> unpack_iq2_xs(const uint8_t* bytes) {
  Block<256, 16> block{.scale = load_f16(bytes) / 8};
  for (int eight = 0; eight < 32; ++eight) {
    const auto word = load<uint16_t>(bytes + 2 + 2 * eight);
    block.sub_scales[eight / 2] = 2 * nibble(bytes + 66, eight / 2) + 1;
    expand_eight<2>(kIq2XsGrid[word & 511], with_parity(word >> 9), &block.codes[8 * eight]);
  }
  return block;
}

// f16 scale; 32 low bytes of indices; 32 bytes of signs; the indices' high pairs; 16 sub-scales.
inline Block<256, 16> unpack_iq2_s(const uint8_t* bytes) {
  Block<256, 16> block{.scale = load_f16(bytes) / 8};
  for (int eight = 0; eight < 32; ++eight) {
    const int index = bytes[2 + eight] | (bytes[66 + eight / 4] >> eight % 4 * 2 & 3) << 8;
    block.sub_scales[eight / 2] = 2 * nibble(bytes + 74, eight / 2) + 1;
    expand_eight<2>(kIq2SGrid[index], bytes[34 + eight], &block.codes[8 * eight]);
  }
  return block;
}

// f16 scale; 64 indices; for each group of 32, a word as in IQ2_XXS.
inline Block<256, 8> unpack_iq3_xxs(const uint8_t* bytes) {
  Block<256, 8> block{.scale = load_f16(bytes) / 4};
  for (int eight = 0; eight < 32; ++eight) {
    const auto word = load<uint32_t>(bytes + 66 + eight / 4 * 4);
    block.sub_scales[eight / 4] = 2 * (word >> 28) + 1;
    expand_eight<3>(kIq3XxsGrid[bytes[2 + 2 * eight]] | kIq3XxsGrid[bytes[3 + 2 * eight]] << 12,
                    with_parity(word >> eight % 4 * 7), &block.codes[8 * eight]);
  }
  return block;
}

// f16 scale; 64 low bytes of indices; their ninth bits; 32 bytes of signs; 8 sub-scales.
inline Block<256, 8> unpack_iq3_s(const uint8_t* bytes) {
  Block<256, 8> block{.scale = load_f16(bytes)};
  const auto entry = [&](int i) { return kIq3SGrid[bytes[2 + i] | (bytes[66 + i / 8] >> i % 8 & 1) << 8]; };
  for (int eight = 0; eight < 32; ++eight) {
    block.sub_scales[eight / 4] = 2 * nibble(bytes + 106, eight / 4) + 1;
    expand_eight<3>(entry(2 * eight) | entry(2 * eight + 1) << 12, bytes[74 + eight], &block.codes[8 * eight]);
  }
  return block;
}

// f16 scale; 32 low bytes of indices; for each group of 32, their high triples, a sub-scale and a sign.
inline Block<256, 8> unpack_iq1_s(const uint8_t* bytes) {
  Block<256, 8> block{.scale = load_f16(bytes) / 8};
  for (int eight = 0; eight < 32; ++eight) {
    const auto word = load<uint16_t>(bytes + 34 + eight / 4 * 2);
    block.sub_scales[eight / 4] = 2 * (word >> 12 & 7) + 1;
    expand_eight<2>(kIq1Grid[bytes[2 + eight] | (word >> eight % 4 * 3 & 7) << 8], 255 * (word >> 15),
                    &block.codes[8 * eight]);
  }
  return block;
}

// 32 low bytes of indices; 32 nibbles of a high triple and a sign; four words of four sub-scales, each under a quarter
// of the f16 scale.
inline Block<256, 16> unpack_iq1_m(const uint8_t* bytes) {
  const auto words = load<std::array<uint16_t, 4>>(bytes + 48);
  const int scale = words[0] >> 12 | words[1] >> 12 << 4 | words[2] >> 12 << 8 | words[3] >> 12 << 12;
  Block<256, 16> block{.scale = float_from_f16(scale) / 8};
  for (int eight = 0; eight < 32; ++eight) {
    const int high = nibble(bytes + 32, eight);
    block.sub_scales[eight / 2] = 2 * (words[eight / 8] >> eight / 2 % 4 * 3 & 7) + 1;
    expand_eight<2>(kIq1Grid[bytes[eight] | (high & 7) << 8], 255 * (high >> 3), &block.codes[8 * eight]);
  }
  return block;
}

// A byte is a fraction whose digits in base 3 are codes: five each in runs of 32 and 16 bytes, and four in 4. f16
// scale.
inline Block<256> unpack_tq1_0(const uint8_t* bytes) {
  Block<256> block{.scale = load_f16(bytes + 52)};
  uint8_t* codes = block.codes.data();
  for (const int run : {32, 16, 4}) {
    for (int digit = 0, power = 1; digit < (run == 4 ? 4 : 5); ++digit, power *= 3) {
      for (int i = 0; i < run; ++i) *codes++ = static_cast<uint8_t>(bytes[i] * power) * 3 >> 8;
    }
    bytes += run;
  }
  return block;
}

inline Block<256> unpack_tq2_0(const uint8_t* bytes) {
  return {.codes = unpack_k_pairs(bytes, 0, 0).codes, .scale = load_f16(bytes + 64)};
}

}  // namespace ingot::ggml
