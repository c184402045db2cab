// Trellis codes. A block's bits are a ring, and each weight is a hash of a window of 12 that overlaps its neighbours',
// so a few bits a weight choose among 4,096 roughly normal values (Tseng et al. 2024, "QTIP", the code 1MAD).
#pragma once

#include <cstdint>

#include "base/half.h"

namespace ingot::trellis {

constexpr int kStateBits = 12;
constexpr int kStates = 1 << kStateBits;

constexpr uint32_t kMultiplier = 34038481, kIncrement = 76625530;

// From 0 to 1,020, with a mean of 510.
constexpr int hash(uint32_t state) {
  const uint32_t x = state * kMultiplier + kIncrement;
  return (x & 255) + (x >> 8 & 255) + (x >> 16 & 255) + (x >> 24);
}
constexpr float kHashDeviation = 147.800537109375F;

// Of weight `index` among the `count` of a ring. The last weight's window starts at bit 0.
inline uint32_t state_at(const uint8_t* ring, int count, int bits, int index) {
  const int first = (count - 1 - index) * bits, size = count * bits / 8;
  const auto byte = [&](int at) -> uint32_t { return ring[at < size ? at : at - size]; };
  return (byte(first / 8) | byte(first / 8 + 1) << 8 | byte(first / 8 + 2) << 16) >> first % 8 & (kStates - 1);
}

// Ingot's own types, TRELLIS2 to TRELLIS4, are a byte of scale and then a ring of this many weights. It is short so
// that it fits most widths, and follows outliers. The hash is cut to a byte, so that it lowers to a codec.
constexpr int kBlockValues = 64;
constexpr int kZeroPoint = 128;

constexpr uint8_t code(uint32_t state) { return (hash(state) + 3) / 4; }

// Five bits of exponent and three of mantissa, from 2^-31 on.
inline float scale(uint8_t byte) { return float_from_bf16((byte + (96 << 3)) << 4); }

}  // namespace ingot::trellis
