// The one form to which every integer storage type lowers, losslessly, so that backends need kernels for a few
// parameters and not for each file type. A row's weight i is
//
//   scale[i / scale_group] * sub_scale[i / group] * level(code[i])
//     - offset[i / scale_group] * sub_offset[i / group]
//
// where level(code) is table[code] if there is a table, and otherwise code - zero_point.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace ingot {

// The narrowest format that holds a codec's scales and offsets exactly.
enum class ScaleFormat { kF16, kBF16, kF32 };

struct Codec {
  int bits = 8;          // of a code, which is unsigned
  int zero_point = 0;    // 8 for Q4_0, 128 for Q8_0
  int group = 32;        // weights that share a sub-scale: 16, or a multiple of 32
  int scale_group = 32;  // weights that share a scale: 256 for the K types
  ScaleFormat scale_format = ScaleFormat::kF16;
  bool has_offset = false;
  const std::array<int8_t, 16>* table = nullptr;

  // Without them, sub_scale and sub_offset are 1.
  bool has_sub_scales() const { return scale_group != group; }
  bool operator==(const Codec&) const = default;
};

// IQ4_NL's table, which suits a bell curve.
inline constexpr std::array<int8_t, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};

// Whole rows in that form, one after another. What the codec lacks is empty.
struct LoweredRows {
  std::vector<uint8_t> codes;        // [rows, columns]
  std::vector<float> scales;         // [rows, columns / scale_group]
  std::vector<float> offsets;        // as scales
  std::vector<int8_t> sub_scales;    // [rows, columns / group]
  std::vector<uint8_t> sub_offsets;  // as sub_scales
};

}  // namespace ingot
