// Products with F32, F16 and BF16 weights, which attention uses for its keys and values too.
//
// A step is one column, or for BF16 a pair of them in one word, as its dot product wants. Weights are widened as they
// are loaded, and are never rounded.
#define INGOT_CPU_USES_BF16_DOT
#include "backend/cpu/kernels/dispatch.h"

#define HWY_TARGET_INCLUDE "backend/cpu/kernels/float_product.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/float_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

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

struct Bf16Pairs : Widened<float> {
  static constexpr int kColumns = 2;
  static constexpr InputFormat kInput{.encode = round_to_bf16,
                                      .chunk_columns = kFloatChunk,
                                      .chunk_bytes = kFloatChunk * 2 + kCacheLine,
                                      .coarse = true};

  static HWY_INLINE Floats add(Floats weights, Floats input, Floats sums) {
    Floats unused = hn::Zero(kFloats);
    return hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(kBrainFloats, weights), hn::BitCast(kBrainFloats, input),
                                         sums, unused);
  }
};
#else
struct Bf16Pairs : Widened<float> {
  static constexpr int kColumns = 2, kInputWords = 2;

  static HWY_INLINE Floats load(const std::byte* step, int vector, int word) {
    const Words pairs = load_widened<uint32_t>(kWords, step + vector * sizeof(Words));
    return hn::BitCast(kFloats, word == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(kWords, 0xFFFF0000)));
  }
};
#endif

template <typename Format>
class FloatProduct final : public FloatMultiplier<Format, Product> {
 public:
  int streams() const override { return 2; }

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

 private:
  static constexpr size_t kStepBytes = Format::kStepBytes / kPanelRows;  // of one row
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
