// Looks codes up in a table of levels that lives in registers, four at a time.
#pragma once

#include "common.cuh"

// Each of the low four nibbles of `places` picks one of eight bytes or, if its top bit is set, that byte's sign.
// threadIdx.y is 0. It makes the compiler keep a constant in a register, and not put it there again for each use.
inline u32 pick_bytes(u32 low, u32 high, u32 places) {
  asm("prmt.b32 %0, %1, %2, %0;" : "+r"(places) : "r"(low + threadIdx.y), "r"(high));
  return places;
}

// Four words of signed bytes. Look-ups read the nibbles in the low half of a word, and give bytes of levels plus 128.
template <u32 k0, u32 k1, u32 k2, u32 k3>
class Levels {
 public:
  static constexpr int at(int code) {
    return static_cast<signed char>((code < 4 ? k0 : code < 8 ? k1 : code < 12 ? k2 : k3) >> code % 4 * 8);
  }

  static u32 among_eight(u32 codes) { return pick_bytes(k0 ^ kSigns, k1 ^ kSigns, codes); }

  // One half of the table must have no positive level, and the other no negative one. A magnitude's sign is zero, so
  // each half gives zeros for the codes of the other.
  static u32 among_sixteen(u32 codes) {
    const u32 first = pick_bytes(magnitudes(k0), magnitudes(k1), codes);
    const u32 second = pick_bytes(magnitudes(k2), magnitudes(k3), codes ^ 0x8888);
    return ((k0 | k1) & kSigns) != 0 ? kSigns + second - first : kSigns + first - second;
  }

 private:
  static constexpr u32 kSigns = 0x80808080;

  static constexpr u32 magnitudes(u32 levels) {
    const u32 ones = (levels & kSigns) >> 7;
    return (levels ^ ones * 255) + ones;
  }
};
