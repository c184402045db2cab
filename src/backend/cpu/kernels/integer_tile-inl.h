// The integer tile: one chunk of one panel, times a few rows of int8 input.
//
// With VNNI it is 32 outputs by 6 rows: twelve integer sums hide the dot product's latency, and with twelve float
// totals they fill the 32 registers. With AVX2 it is 16 by 4: eight sums in registers, and the totals in L1. Either way
// each load of weights serves all the rows, and each broadcast of input serves two vectors.
#if defined(INGOT_CPU_INTEGER_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_INTEGER_TILE_INL_H
#undef INGOT_CPU_INTEGER_TILE_INL_H
#else
#define INGOT_CPU_INTEGER_TILE_INL_H
#endif

#include "backend/cpu/kernels/code_reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

constexpr int kTileRows = kHasQuadDot ? 6 : 4;

struct Tile {
  const std::byte* codes;
  const float* scales;   // [part of a group, panel row]
  const float* offsets;  // likewise
  int groups;
  const InputGroup* input;  // [rows, kChunkGroups]
  float* results;
  ptrdiff_t result_stride;
  bool accumulate;
  // A tile that streams packed codes prefetches from here, and moves on by the stride for each group.
  const std::byte* upcoming;
  ptrdiff_t upcoming_stride;
};

// Without a quad dot product, the lanes of `sums` are pairs of int16.
HWY_INLINE Ints add_products(Words codes, const int8_t* input, Ints sums) {
  const auto unsigned_codes = hn::BitCast(hn::ScalableTag<uint8_t>(), codes);
  const auto values = broadcast_word(hn::ScalableTag<int8_t>(), input);
  if constexpr (kHasQuadDot) return hn::SumOfMulQuadAccumulate(kInts, unsigned_codes, values, sums);
  const auto products = hn::SatWidenMulPairwiseAdd(kShorts, unsigned_codes, values);
  return hn::BitCast(kInts, hn::Add(hn::BitCast(kShorts, sums), products));
}

HWY_INLINE Floats finish_sums(Ints sums, int16_t factor) {
  if constexpr (!kHasQuadDot) {
    sums = hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, sums), hn::Set(kShorts, factor));
  }
  return hn::ConvertTo(kFloats, sums);
}

template <Arithmetic kArithmetic, typename Codes, int kRows>
HWY_INLINE void add_span(const std::byte* codes, const float* scales, const float* offsets, const InputGroup* input,
                         int part, int digit, Floats (&totals)[kRows][kPanelVectors]) {
  constexpr int kSteps = kGroupSteps / kArithmetic.parts;
  Ints sums[kRows][kPanelVectors];
  HWY_UNROLL(8)
  for (int step = part * kSteps; step < (part + 1) * kSteps; ++step) {
    const Words weights[] = {Codes::load(codes, step, digit), Codes::load(codes + sizeof(Words), step, digit)};
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const InputGroup& group = input[row * kChunkGroups];
      const Ints start =
          kArithmetic.offset || digit > 0 ? hn::Zero(kInts) : broadcast_word(kInts, &group.corrections[part]);
      HWY_UNROLL(2)
      for (int i = 0; i < kPanelVectors; ++i) {
        sums[row][i] = add_products(weights[i], group.codes + 4 * step, step == part * kSteps ? start : sums[row][i]);
      }
      settle(sums[row][0]);
      settle(sums[row][1]);
    }
  }
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) {
    const InputGroup& group = input[row * kChunkGroups];
    HWY_UNROLL(2)
    for (int i = 0; i < kPanelVectors; ++i) {
      const int at = part * kPanelRows + i * kLanes;
      const Floats scale = hn::Mul(hn::Load(kFloats, scales + at), hn::Set(kFloats, group.scale));
      const bool is_last_digit = digit == kArithmetic.digits - 1;
      Floats& total = totals[row][i];
      total = hn::MulAdd(finish_sums(sums[row][i], is_last_digit ? 1 : 16), scale, total);
      if (kArithmetic.offset && is_last_digit) {
        total =
            hn::NegMulAdd(hn::Load(kFloats, offsets + at), broadcast_word(kFloats, &group.corrections[part]), total);
      }
      settle(total);
    }
  }
}

template <Arithmetic kArithmetic, typename Codes, int kRows>
void multiply_tile(const Tile& tile) {
  const Accumulators<kRows, kPanelVectors> results{tile.results, tile.result_stride};
  Floats totals[kRows][kPanelVectors];
  results.load(tile.accumulate, totals);
  for (ptrdiff_t group = 0; group < tile.groups; ++group) {
    // A line more than the codes take covers the scales.
    if (Codes::kStreamed) prefetch<Codes::kGroupBytes + kCacheLine>(tile.upcoming + group * tile.upcoming_stride);
    const ptrdiff_t at = group * kArithmetic.parts * kPanelRows;
    HWY_UNROLL(4)
    for (int span = 0; span < kArithmetic.parts * kArithmetic.digits; ++span) {
      add_span<kArithmetic, Codes>(tile.codes + group * Codes::kGroupBytes, tile.scales + at, tile.offsets + at,
                                   tile.input + group, span / kArithmetic.digits, span % kArithmetic.digits, totals);
    }
  }
  results.store(totals);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
