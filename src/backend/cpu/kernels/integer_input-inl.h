// The input of an integer product: how a group's dot product is cut into spans, and rounding floats to int8 for it.
#if defined(INGOT_CPU_INTEGER_INPUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_INTEGER_INPUT_INL_H
#undef INGOT_CPU_INTEGER_INPUT_INL_H
#else
#define INGOT_CPU_INTEGER_INPUT_INL_H
#endif

#include <bit>

#include "backend/cpu/kernels/code_layout.h"
#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

// Whether one instruction adds four byte products to an int32. Otherwise one adds two, and sums are kept in int16.
constexpr bool kHasQuadDot = HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_NEON_BF16;

constexpr hn::ScalableTag<int16_t> kShorts;

// A span is a run of steps that is summed as an exact integer, and then scaled. A group is parts * digits spans.
struct Arithmetic {
  int parts = 1;        // 2 halves the group's columns
  int digits = 1;       // 2 takes the codes' high and low four bits apart
  bool offset = false;  // the weights have offsets; otherwise they have a zero point

  bool operator==(const Arithmetic&) const = default;
};

// An int16 holds eight steps of levels up to 16, or four of levels up to 32: 8 * 2 * 16 * 127 = 32,512. The codes are
// unsigned and their sum may wrap on the way, but it starts at minus the zero point's share, and so ends in range.
constexpr Arithmetic arithmetic_of(const Codec& codec) {
  const int largest_level = codec.table != nullptr ? 128 : codec.has_offset ? (1 << codec.bits) - 1 : codec.zero_point;
  const int digits = !kHasQuadDot && largest_level > 32 ? 2 : 1;
  const bool too_wide = !kHasQuadDot && digits == 1 && largest_level > 16;
  return {.parts = codec.group < kGroupColumns || too_wide ? 2 : 1, .digits = digits, .offset = codec.has_offset};
}

struct InputGroup {
  int8_t codes[kGroupColumns];
  float scale;
  // For each part. With offsets, the bits of the float sum of its values; otherwise what its integer sum starts at.
  uint32_t corrections[2];
};

constexpr int kChunkGroups = kCodeChunk / kGroupColumns;

HWY_INLINE void round_group(const float* values, InputGroup& group, float* remainder) {
  // As integers, NaN and infinity are the largest magnitudes. They make the scale NaN, and so every result.
  Ints magnitudes = hn::Zero(kInts);
  HWY_UNROLL(8)
  for (int i = 0; i < kGroupColumns; i += kLanes) {
    magnitudes = hn::Max(magnitudes, hn::BitCast(kInts, hn::Abs(hn::LoadU(kFloats, values + i))));
  }
  const auto largest = std::bit_cast<float>(hn::ReduceMax(kInts, magnitudes));
  const float scale = largest * (1.0F / 127) + largest * 0;
  const Floats inverse = hn::Set(kFloats, 127 / (largest + 1e-30F));
  const hn::Rebind<int8_t, decltype(kInts)> bytes;
  HWY_UNROLL(8)
  for (int i = 0; i < kGroupColumns; i += kLanes) {
    const Floats value = hn::LoadU(kFloats, values + i);
    const Ints code = hn::NearestInt(hn::Mul(value, inverse));
    hn::StoreU(hn::DemoteTo(bytes, code), bytes, group.codes + i);
    if (remainder == nullptr) continue;
    hn::StoreU(hn::NegMulAdd(hn::ConvertTo(kFloats, code), hn::Set(kFloats, scale), value), kFloats, remainder + i);
  }
  group.scale = scale;
}

template <int kParts, bool kOffset>
HWY_INLINE void correct_group(InputGroup& group, int zero_point) {
  const hn::Full128<int16_t> shorts;
  const hn::Full128<int32_t> ints;
  const auto pair_sums = [&](int half) HWY_ATTR {
    return hn::SumsOf2(hn::LoadU(hn::Full128<int8_t>(), group.codes + 16 * half));
  };
  for (int part = 0; part < kParts; ++part) {
    auto sums = kParts == 1 ? hn::Add(pair_sums(0), pair_sums(1)) : pair_sums(part);
    sums = hn::Add(sums, hn::BitCast(shorts, hn::Shuffle1032(hn::BitCast(ints, sums))));
    sums = hn::Add(sums, hn::BitCast(shorts, hn::Shuffle2301(hn::BitCast(ints, sums))));
    // The sums of the first two columns of every step, and of the last two.
    const int32_t both = hn::GetLane(hn::BitCast(ints, sums));
    const int first = static_cast<int16_t>(both), second = both >> 16;
    if constexpr (kOffset) {
      group.corrections[part] = std::bit_cast<uint32_t>(group.scale * (first + second));
    } else if constexpr (kHasQuadDot) {
      group.corrections[part] = -zero_point * (first + second);
    } else {
      group.corrections[part] = (-zero_point * first & 0xFFFF) | static_cast<uint32_t>(-zero_point * second) << 16;
    }
  }
}

template <int kParts, bool kOffset>
void encode_groups(const InputFormat& format, std::span<const float> values, std::byte* out, float* remainder) {
  auto* groups = reinterpret_cast<InputGroup*>(out);
  const int count = values.size() / kGroupColumns;
  for (int group = 0; group < count; ++group) {
    const int column = group * kGroupColumns;
    round_group(&values[column], groups[group], remainder == nullptr ? nullptr : remainder + column);
  }
  // Apart, so that these loads do not wait on the narrower stores above.
  for (int group = 0; group < count; ++group) correct_group<kParts, kOffset>(groups[group], format.zero_point);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
