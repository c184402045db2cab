// The float tile: two vectors by as many rows as leave registers for the operands, 12 of 32 or 6 of 16. With fewer rows
// it takes two panels at once, to have enough independent sums.
//
// A panel is a sequence of steps, and a Format says what one holds:
//   kColumns, kStepBytes       its columns and its size
//   kInputWords, kInput        how many words of input multiply it, and their form
//   kScaledSteps               if not 0, so many steps follow a bf16 scale for each row of the panel
//   load(step, vector, word)   the weights that one word of input multiplies
//   add(weights, input, sums)
#if defined(INGOT_CPU_FLOAT_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_FLOAT_TILE_INL_H
#undef INGOT_CPU_FLOAT_TILE_INL_H
#else
#define INGOT_CPU_FLOAT_TILE_INL_H
#endif

#include <cstring>

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

constexpr int kFloatTileRows = HWY_ARCH_WASM ? 4 : HWY_TARGET == HWY_AVX2 ? 6 : 12;
constexpr int kTwoPanelRows = HWY_ARCH_WASM || HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr int kScaleBytes = kPanelRows * sizeof(hwy::bfloat16_t);

inline void copy_floats(const InputFormat& /*format*/, std::span<const float> values, std::byte* out,
                        float* /*remainder*/) {
  std::memcpy(out, values.data(), values.size_bytes());
  // Completes the last pair of a format that takes two columns a step.
  std::memset(out + values.size_bytes(), 0, sizeof(float));
}

constexpr InputFormat kFloatInput{
    .encode = copy_floats, .chunk_columns = kFloatChunk, .chunk_bytes = kFloatStride * sizeof(float)};

// A T for each row, widened as it is loaded.
template <typename T>
struct Widened {
  static constexpr int kColumns = 1, kStepBytes = kPanelRows * sizeof(T), kInputWords = 1, kScaledSteps = 0;
  static constexpr InputFormat kInput = kFloatInput;

  static HWY_INLINE Floats load(const std::byte* step, int vector, int /*word*/) {
    const std::byte* source = step + vector * kLanes * sizeof(T);
    if constexpr (std::is_integral_v<T>) {
      return hn::ConvertTo(kFloats, load_widened<T>(kInts, source));
    } else {
      return load_widened<T>(kFloats, source);
    }
  }
  static HWY_INLINE Floats add(Floats weights, Floats input, Floats sums) { return hn::MulAdd(weights, input, sums); }
};

template <typename Format>
int64_t float_panel_bytes(int columns) {
  const int64_t steps = divide_up(columns, Format::kColumns);
  if constexpr (Format::kScaledSteps > 0) {
    return steps * Format::kStepBytes + divide_up(steps, Format::kScaledSteps) * kScaleBytes;
  }
  return steps * Format::kStepBytes;
}

// Multiplies the block's first kPanels panels by its first kRows rows.
template <typename Format, int kRows, int kPanels>
HWY_NOINLINE void multiply_float_tile(const Block& block) {
  constexpr int kVectors = kPanels * kPanelVectors;
  const Accumulators<kRows, kVectors> results{block.results, block.result_stride};
  Floats sums[kRows][kVectors], scales[kVectors];
  results.load(block.accumulate, sums);
  const std::byte *weights = block.weights, *input = block.input;
  const auto panel_of = [&](int vector) { return weights + vector / kPanelVectors * block.panel_stride; };
  for (int left = divide_up(block.columns, Format::kColumns), steps = left; left > 0; left -= steps) {
    if constexpr (Format::kScaledSteps > 0) {
      steps = std::min(left, Format::kScaledSteps);
      HWY_UNROLL(4)
      for (int i = 0; i < kVectors; ++i) {
        __builtin_prefetch(panel_of(i) + block.lookahead);
        scales[i] = load_widened<hwy::bfloat16_t>(kFloats, panel_of(i) + i % kPanelVectors * kScaleBytes / 2);
      }
      weights += kScaleBytes;
    }
    for (int step = 0; step < steps; ++step, weights += Format::kStepBytes) {
      HWY_UNROLL(2)
      for (int i = 0; i < kVectors; i += kPanelVectors) prefetch<Format::kStepBytes>(panel_of(i) + block.lookahead);
      HWY_UNROLL(2)
      for (int word = 0; word < Format::kInputWords; ++word, input += sizeof(float)) {
        Floats loaded[kVectors];
        HWY_UNROLL(4)
        for (int i = 0; i < kVectors; ++i) {
          loaded[i] = Format::load(panel_of(i), i % kPanelVectors, word);
          if constexpr (Format::kScaledSteps > 0) loaded[i] = hn::Mul(loaded[i], scales[i]);
        }
        HWY_UNROLL(32)
        for (int i = 0; i < kRows * kVectors; ++i) {
          Floats& sum = sums[i / kVectors][i % kVectors];
          sum = Format::add(loaded[i % kVectors],
                            broadcast_word(kFloats, input + i / kVectors * Format::kInput.chunk_bytes), sum);
          settle(sum);
        }
      }
    }
  }
  results.store(sums);
}

// Covers the block's rows with tiles of kRows, and then with smaller ones.
template <typename Format, int kPanels, int kRows>
HWY_INLINE void multiply_float_rows(Block& block) {
  for (; block.rows >= kRows; block.rows -= kRows) {
    constexpr int kInputBytes = kRows * Format::kInput.chunk_bytes;
    if (block.input_is_cold) prefetch_bytes(block.input + kInputBytes, kInputBytes);
    multiply_float_tile<Format, kRows, kPanels>(block);
    block.input += kInputBytes;
    block.results += kRows * block.result_stride;
    block.lookahead = 0;  // the first tile has prefetched it all
  }
  if constexpr (kRows > 1) multiply_float_rows<Format, kPanels, std::bit_floor(kRows - 1U)>(block);
}

// `Base` is Multiplier, or an interface that extends it.
template <typename Format, typename Base = Multiplier>
class FloatMultiplier : public Base {
 public:
  FloatMultiplier() : Base(kPanelRows, Format::kInput) {}

  int64_t panel_bytes(int columns) const final { return float_panel_bytes<Format>(columns); }

  void multiply(const Block& block) const final {
    for (int panel = 0; panel < block.panels;) {
      Block part = block;
      part.weights += panel * block.panel_stride;
      part.results += panel * kPanelRows;
      part.input_is_cold &= panel == 0;
      const bool two = block.rows <= kTwoPanelRows && panel + 2 <= block.panels;
      two ? multiply_float_rows<Format, 2, kTwoPanelRows>(part) : multiply_float_rows<Format, 1, kFloatTileRows>(part);
      panel += two ? 2 : 1;
    }
  }
};

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
