// The two 16-bit float formats, one value at a time. Narrowing rounds to the nearest, and ties to even.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace ingot {

inline float float_from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t bf16_from_float(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

inline float float_from_f16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t rest = uint32_t{bits & 0x7FFFU} << 13;
  if ((bits & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | rest | 0x7F800000);
  // The product moves the exponent's bias from 15 to 127, for subnormal values too.
  return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

inline uint16_t f16_from_float(float value) {
  const uint16_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00;
  if (magnitude >= 65520.0F) return sign | 0x7C00;
  // Beside 0.5, a float's last place is 2^-24: the step of f16's subnormal values.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F));
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23);
  return sign | ((bits + 0xFFF + ((bits >> 13) & 1)) >> 13);
}

}  // namespace ingot
