// Products with F32, F16 and BF16 weights, which attention uses for its keys and values too.
//
// A panel is [step, row]. A step is one column, or for BF16 a pair of them in one word, as its dot product wants. The
// tile is two vectors by as many rows as leave registers for the operands: 12 of 32, or 6 of 16. With fewer rows it
// takes two panels at once, to have enough independent sums. Weights are widened as they are loaded, and are never
// rounded.
#define INGOT_CPU_USES_BF16_DOT
#include "backend/cpu/kernels/dispatch.h"

#define HWY_TARGET_INCLUDE "backend/cpu/kernels/float_product.cpp"
#include <cstring>

#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = HWY_TARGET == HWY_AVX2 ? 6 : 12;
constexpr int kTwoPanelRows = HWY_TARGET == HWY_AVX2 ? 2 : 4;

void copy_floats(const InputFormat& /*format*/, std::span<const float> values, std::byte* out, float* /*remainder*/) {
  std::memcpy(out, values.data(), values.size_bytes());
  // Completes BF16's last pair.
  std::memset(out + values.size_bytes(), 0, sizeof(float));
}

constexpr InputFormat kFloatInput{
    .encode = copy_floats, .chunk_columns = kFloatChunk, .chunk_bytes = kFloatStride * sizeof(float)};

// A format says what a row of a panel holds for each step, and how many words of input multiply it.
template <typename T>
struct Widened {
  using Element = T;
  static constexpr int kColumns = 1, kInputWords = 1;
  static constexpr InputFormat kInput = kFloatInput;

  static HWY_INLINE Floats load(const std::byte* weights, int /*word*/) { return load_widened<T>(kFloats, weights); }
  static HWY_INLINE Floats add(Floats weights, Floats input, Floats sums) { return hn::MulAdd(weights, input, sums); }
};

#if HWY_NATIVE_DOT_BF16
constexpr hn::ScalableTag<hwy::bfloat16_t> kBrainFloats;

void round_to_bf16(const InputFormat& /*format*/, std::span<const float> values, std::byte* out, float* remainder) {
  const hn::Half<decltype(kBrainFloats)> narrow;
  for (size_t i = 0; i < values.size(); i += kLanes) {
    const Floats value = hn::LoadN(kFloats, &values[i], values.size() - i);
    const auto rounded = hn::DemoteTo(narrow, value);
    hn::StoreU(rounded, narrow, reinterpret_cast<hwy::bfloat16_t*>(out) + i);
    if (remainder != nullptr) hn::StoreU(hn::Sub(value, hn::PromoteTo(kFloats, rounded)), kFloats, remainder + i);
  }
}

struct Bf16Pairs {
  using Element = uint32_t;
  static constexpr int kColumns = 2, kInputWords = 1;
  static constexpr InputFormat kInput{.encode = round_to_bf16,
                                      .chunk_columns = kFloatChunk,
                                      .chunk_bytes = kFloatChunk * 2 + kCacheLine,
                                      .coarse = true};

  static HWY_INLINE Floats load(const std::byte* weights, int /*word*/) {
    return load_widened<float>(kFloats, weights);
  }
  static HWY_INLINE Floats add(Floats weights, Floats input, Floats sums) {
    Floats unused = hn::Zero(kFloats);
    return hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(kBrainFloats, weights), hn::BitCast(kBrainFloats, input),
                                         sums, unused);
  }
};
#else
struct Bf16Pairs : Widened<uint32_t> {
  static constexpr int kColumns = 2, kInputWords = 2;

  static HWY_INLINE Floats load(const std::byte* weights, int word) {
    const Words pairs = load_widened<uint32_t>(kWords, weights);
    return hn::BitCast(kFloats, word == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(kWords, 0xFFFF0000)));
  }
};
#endif

// Multiplies the block's first kPanels panels by its first kRows rows.
template <typename Format, int kRows, int kPanels>
HWY_NOINLINE void multiply_tile(const Block& block) {
  constexpr int kVectors = kPanels * kPanelVectors, kVectorBytes = kLanes * sizeof(typename Format::Element);
  const Accumulators<kRows, kVectors> results{block.results, block.result_stride};
  Floats sums[kRows][kVectors];
  results.load(block.accumulate, sums);
  const std::byte *weights = block.weights, *input = block.input;
  for (int steps = divide_up(block.columns, Format::kColumns); steps > 0; --steps) {
    HWY_UNROLL(2)
    for (int panel = 0; panel < kPanels; ++panel) {
      prefetch<kPanelVectors * kVectorBytes>(weights + panel * block.panel_stride + block.lookahead);
    }
    HWY_UNROLL(2)
    for (int word = 0; word < Format::kInputWords; ++word, input += sizeof(float)) {
      Floats loaded[kVectors];
      HWY_UNROLL(4)
      for (int i = 0; i < kVectors; ++i) {
        loaded[i] =
            Format::load(weights + i / kPanelVectors * block.panel_stride + i % kPanelVectors * kVectorBytes, word);
      }
      HWY_UNROLL(32)
      for (int i = 0; i < kRows * kVectors; ++i) {
        Floats& sum = sums[i / kVectors][i % kVectors];
        sum = Format::add(loaded[i % kVectors],
                          broadcast_word(kFloats, input + i / kVectors * Format::kInput.chunk_bytes), sum);
        settle(sum);
      }
    }
    weights += kPanelVectors * kVectorBytes;
  }
  results.store(sums);
}

// Covers the block's rows with tiles of kRows, and then with smaller ones.
template <typename Format, int kPanels, int kRows>
HWY_INLINE void multiply_rows(Block& block) {
  for (; block.rows >= kRows; block.rows -= kRows) {
    constexpr int kInputBytes = kRows * Format::kInput.chunk_bytes;
    if (block.input_is_cold) prefetch_bytes(block.input + kInputBytes, kInputBytes);
    multiply_tile<Format, kRows, kPanels>(block);
    block.input += kInputBytes;
    block.results += kRows * block.result_stride;
    block.lookahead = 0;  // the first tile has prefetched it all
  }
  if constexpr (kRows > 1) multiply_rows<Format, kPanels, std::bit_floor(kRows - 1U)>(block);
}

template <typename Format>
class FloatProduct final : public Product {
 public:
  FloatProduct() : Product(kPanelRows, Format::kInput) {}

  int streams() const override { return 2; }

  int64_t panel_bytes(int columns) const override {
    return divide_up<int64_t>(columns, Format::kColumns) * kPanelRows * kStepBytes;
  }

  void pack(std::span<const std::byte> rows, int columns, LoweredRows& /*lowered*/, std::byte* panel) const override {
    const size_t row_bytes = columns * kStepBytes / Format::kColumns, row_count = rows.size() / row_bytes;
    // A line of each row at a time, so that both sides stay in L1.
    for (size_t line = 0; line < row_bytes; line += kCacheLine) {
      for (size_t row = 0; row < row_count; ++row) {
        const std::byte* source = &rows[row * row_bytes + line];
        std::byte* target = panel + line * kPanelRows + row * kStepBytes;
        if (line + kCacheLine <= row_bytes) {
          HWY_UNROLL(32)
          for (size_t i = 0; i < kCacheLine; i += kStepBytes)
            std::memcpy(target + i * kPanelRows, source + i, kStepBytes);
        } else {
          for (size_t i = 0; line + i < row_bytes; ++i)
            target[(i - i % kStepBytes) * kPanelRows + i % kStepBytes] = source[i];
        }
      }
    }
  }

  void multiply(const Block& block) const override {
    for (int panel = 0; panel < block.panels;) {
      Block part = block;
      part.weights += panel * block.panel_stride;
      part.results += panel * kPanelRows;
      part.input_is_cold &= panel == 0;
      const bool two = block.rows <= kTwoPanelRows && panel + 2 <= block.panels;
      two ? multiply_rows<Format, 2, kTwoPanelRows>(part) : multiply_rows<Format, 1, kTileRows>(part);
      panel += two ? 2 : 1;
    }
  }

 private:
  static constexpr size_t kStepBytes = sizeof(typename Format::Element);
};

Product* entry(const StorageType& type) {
  if (&type == &kBF16) return new FloatProduct<Bf16Pairs>;
  if (&type == &kF16) return new FloatProduct<Widened<hwy::float16_t>>;
  return new FloatProduct<Widened<float>>;
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
std::unique_ptr<ingot::cpu::Product> ingot::cpu::float_product(Target target, const StorageType& type) {
  return std::unique_ptr<Product>(INGOT_CPU_ENTRY(target)(type));
}
#endif
