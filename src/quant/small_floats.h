// The 8-bit float formats.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "base/half.h"

namespace ingot {

inline float float_from_e5m2(uint8_t bits) { return float_from_f16(bits << 8); }

inline float float_from_e4m3(uint8_t bits) {
  if ((bits & 127) == 127) return std::numeric_limits<float>::quiet_NaN();
  return float_from_f16((bits & 128) << 8 | (bits & 127) << 7) * 256;
}

inline float float_from_e8m0(uint8_t bits) { return float_from_bf16(bits == 0 ? 0x40 : bits << 7); }

}  // namespace ingot
