// The input of an integer product: how a group's dot product is summed, and rounding floats to integers for it.
#if defined(INGOT_CPU_INTEGER_INPUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_INTEGER_INPUT_INL_H
#undef INGOT_CPU_INTEGER_INPUT_INL_H
#else
#define INGOT_CPU_INTEGER_INPUT_INL_H
#endif

#include <bit>
#include <utility>

#include "backend/cpu/kernels/code_layout.h"
#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

// Whether one instruction adds four byte products to an int32. Otherwise one adds two, and sums are kept in int16.
constexpr bool kHasQuadDot = HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_NEON_BF16;

constexpr hn::ScalableTag<int16_t> kShorts;

// One instruction, where Highway's SumsOf2 takes four.
HWY_INLINE Ints add_pairs(hn::Vec<decltype(kShorts)> shorts) {
  return hn::WidenMulPairwiseAdd(kInts, shorts, hn::BitCast(kShorts, constant_words<0x00010001>()));
}

// A part of a group is summed as an exact integer, and then scaled.
struct Arithmetic {
  int parts = 1;        // 2 halves the group's columns
  bool wide = false;    // codes and input are int16, and a step takes two words: its even columns, then its odd ones
  bool offset = false;  // the weights have offsets; otherwise they have a zero point

  constexpr int words() const { return wide ? 2 : 1; }
  bool operator==(const Arithmetic&) const = default;
};

// An int16 holds eight steps of levels up to 16, or four of levels up to 32: 8 * 2 * 16 * 127 = 32,512. The codes are
// unsigned and their sum may wrap on the way, but it starts at minus the zero point's share, and so ends in range.
// Larger levels are quickest widened, which also lets the input keep 16 bits.
constexpr Arithmetic arithmetic_of(const Codec& codec) {
  const int largest_level = codec.table != nullptr ? 128 : codec.has_offset ? (1 << codec.bits) - 1 : codec.zero_point;
  const bool wide = !kHasQuadDot && largest_level > 32;
  const bool overflows = !kHasQuadDot && !wide && largest_level > 16;
  return {.parts = codec.group < kGroupColumns || overflows ? 2 : 1, .wide = wide, .offset = codec.has_offset};
}

template <bool kWide>
struct InputGroup {
  using Code = std::conditional_t<kWide, int16_t, int8_t>;

  Code codes[kGroupColumns];
  float scale;
  // For each part. With offsets, the bits of the float sum of its values; otherwise what its integer sum starts at.
  uint32_t corrections[2];
};

constexpr int kChunkGroups = kCodeChunk / kGroupColumns;

template <bool kWide>
HWY_INLINE void round_group(const float* values, InputGroup<kWide>& group, float* remainder) {
  using Code = InputGroup<kWide>::Code;
  constexpr float kLargestCode = hwy::LimitsMax<Code>();
  // As integers, NaN and infinity are the largest magnitudes. They make the scale NaN, and so every result.
  Ints magnitudes = hn::Zero(kInts);
  HWY_UNROLL(8)
  for (int i = 0; i < kGroupColumns; i += kLanes) {
    magnitudes = hn::Max(magnitudes, hn::BitCast(kInts, hn::Abs(load(values + i))));
  }
  const auto largest = std::bit_cast<float>(hn::ReduceMax(kInts, magnitudes));
  const float scale = largest * (1 / kLargestCode) + largest * 0;
  const Floats inverse = splat(kLargestCode / (largest + 1e-30F));
  const hn::Rebind<Code, decltype(kInts)> narrow;
  HWY_UNROLL(8)
  for (int i = 0; i < kGroupColumns; i += kLanes) {
    const Floats value = load(values + i);
    const Ints code = hn::NearestInt(hn::Mul(value, inverse));
    hn::StoreU(hn::DemoteTo(narrow, kWide ? hn::Per4LaneBlockShuffle<3, 1, 2, 0>(code) : code), narrow,
               group.codes + i);
    if (remainder != nullptr) store(hn::NegMulAdd(hn::ConvertTo(kFloats, code), splat(scale), value), remainder + i);
  }
  group.scale = scale;
}

// The sums of a part's codes: of those that meet the low halves of the tile's int16 sums, and of the rest. Where the
// tile has no such halves, only their total matters.
template <int kColumns>
HWY_INLINE std::pair<int, int> sum_codes(const int8_t* codes) {
  const hn::Full128<int8_t> bytes;
  const hn::Full128<int16_t> shorts;
  const hn::Full128<int32_t> ints;
  auto sums = hn::SumsOf2(hn::LoadU(bytes, codes));
  if constexpr (kColumns > 16) sums = hn::Add(sums, hn::SumsOf2(hn::LoadU(bytes, codes + 16)));
  sums = hn::Add(sums, hn::BitCast(shorts, hn::Shuffle1032(hn::BitCast(ints, sums))));
  sums = hn::Add(sums, hn::BitCast(shorts, hn::Shuffle2301(hn::BitCast(ints, sums))));
  const int32_t both = hn::GetLane(hn::BitCast(ints, sums));
  return {static_cast<int16_t>(both), both >> 16};
}

template <int kColumns>
HWY_INLINE std::pair<int, int> sum_codes(const int16_t* codes) {
  Ints sums = hn::Zero(kInts);
  for (int i = 0; i < kColumns; i += 2 * kLanes) sums = hn::Add(sums, add_pairs(hn::LoadU(kShorts, codes + i)));
  return {hn::ReduceSum(kInts, sums), 0};
}

template <Arithmetic kArithmetic>
void encode_groups(const InputFormat& format, std::span<const float> values, std::byte* out, float* remainder) {
  constexpr int kPartColumns = kGroupColumns / kArithmetic.parts;
  const std::span groups(reinterpret_cast<InputGroup<kArithmetic.wide>*>(out), values.size() / kGroupColumns);
  for (int column = 0; auto& group : groups) {
    round_group(&values[column], group, remainder == nullptr ? nullptr : remainder + column);
    column += kGroupColumns;
  }
  // Apart, so that these loads do not wait on the narrower stores above.
  for (const int factor = -format.zero_point; auto& group : groups) {
    for (int part = 0; part < kArithmetic.parts; ++part) {
      const auto [low, high] = sum_codes<kPartColumns>(group.codes + part * kPartColumns);
      if constexpr (kArithmetic.offset) {
        group.corrections[part] = std::bit_cast<uint32_t>(group.scale * (low + high));
      } else if constexpr (kHasQuadDot || kArithmetic.wide) {
        group.corrections[part] = factor * (low + high);
      } else {
        group.corrections[part] = (factor * low & 0xFFFF) | static_cast<uint32_t>(factor * high) << 16;
      }
    }
  }
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
