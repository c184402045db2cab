// The integer tile: one chunk of one panel, times a few rows of input.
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
  const Codec& codec;
  const std::byte* codes;
  const float* scales;   // [part of a group, panel row]
  const float* offsets;  // likewise
  int groups;
  const std::byte* input;  // [rows, kChunkGroups] of InputGroup
  float* results;
  ptrdiff_t result_stride;
  bool accumulate;
  // Each group prefetches a stride from here, and moves on by it.
  const std::byte* upcoming;
  ptrdiff_t upcoming_stride;
};

// With bytes and no quad dot product, the lanes of `sums` are pairs of int16.
template <bool kWide>
HWY_INLINE Ints add_products(Words codes, Ints input, Ints sums) {
  const auto unsigned_codes = hn::BitCast(hn::ScalableTag<uint8_t>(), codes);
  const auto signed_input = hn::BitCast(hn::ScalableTag<int8_t>(), input);
  if constexpr (kWide) {
    return hn::Add(sums, hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, codes), hn::BitCast(kShorts, input)));
  } else if constexpr (kHasQuadDot) {
    return hn::SumOfMulQuadAccumulate(kInts, unsigned_codes, signed_input, sums);
  } else {
#ifdef __wasm_relaxed_simd__
    // These codes have at most 6 bits, and up to 7 this gives the same on every processor.
    const hn::Vec<decltype(kShorts)> products{wasm_i16x8_relaxed_dot_i8x16_i7x16(signed_input.raw, unsigned_codes.raw)};
#else
    const auto products = hn::SatWidenMulPairwiseAdd(kShorts, unsigned_codes, signed_input);
#endif
    return hn::BitCast(kInts, hn::Add(hn::BitCast(kShorts, sums), products));
  }
}

template <bool kWide>
HWY_INLINE Floats finish_sums(Ints sums) {
  return hn::ConvertTo(kFloats, kWide || kHasQuadDot ? sums : add_pairs(hn::BitCast(kShorts, sums)));
}

template <Arithmetic kArithmetic, typename Codes, int kRows>
HWY_INLINE void add_part(const Codes& reader, const std::byte* codes, const float* scales, const float* offsets,
                         const InputGroup<kArithmetic.wide>* input, int part, Floats (&totals)[kRows][kPanelVectors]) {
  constexpr int kPartWords = kGroupSteps * kArithmetic.words() / kArithmetic.parts;
  Ints sums[kRows][kPanelVectors];
  HWY_UNROLL(16)
  for (int word = part * kPartWords; word < (part + 1) * kPartWords; ++word) {
    const Words weights[] = {reader.load(codes, word), reader.load(codes + sizeof(Words), word)};
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const auto& group = input[row * kChunkGroups];
      const Ints values = broadcast_word(kInts, group.codes + word * 4 / kArithmetic.words());
      const Ints start = kArithmetic.offset ? hn::Zero(kInts) : broadcast_word(kInts, &group.corrections[part]);
      HWY_UNROLL(2)
      for (int i = 0; i < kPanelVectors; ++i) {
        sums[row][i] =
            add_products<kArithmetic.wide>(weights[i], values, word % kPartWords == 0 ? start : sums[row][i]);
      }
      settle(sums[row][0]);
      settle(sums[row][1]);
    }
  }
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) {
    const auto& group = input[row * kChunkGroups];
    HWY_UNROLL(2)
    for (int i = 0; i < kPanelVectors; ++i) {
      const int at = part * kPanelRows + i * kLanes;
      Floats& total = totals[row][i];
      total = hn::MulAdd(finish_sums<kArithmetic.wide>(sums[row][i]), hn::Mul(load(scales + at), splat(group.scale)),
                         total);
      if constexpr (kArithmetic.offset) {
        total = hn::NegMulAdd(load(offsets + at), broadcast_word(kFloats, &group.corrections[part]), total);
      }
      settle(total);
    }
  }
}

template <Arithmetic kArithmetic, typename Codes, int kRows>
void multiply_tile(const Tile& tile) {
  const Accumulators<kRows, kPanelVectors> results{tile.results, tile.result_stride};
  const Codes reader(tile.codec);
  Floats totals[kRows][kPanelVectors];
  results.load(tile.accumulate, totals);
  const auto* input = reinterpret_cast<const InputGroup<kArithmetic.wide>*>(tile.input);
  for (ptrdiff_t group = 0; group < tile.groups; ++group) {
    prefetch_bytes(tile.upcoming + group * tile.upcoming_stride, tile.upcoming_stride);
    const ptrdiff_t at = group * kArithmetic.parts * kPanelRows;
    HWY_UNROLL(2)
    for (int part = 0; part < kArithmetic.parts; ++part) {
      add_part<kArithmetic>(reader, tile.codes + group * Codes::kGroupBytes, tile.scales + at, tile.offsets + at,
                            input + group, part, totals);
    }
  }
  results.store(totals);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
