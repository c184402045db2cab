// Reads a chunk of a panel, as code_layout.h lays it out: codes as vectors of bytes, and scales as floats.
#if defined(INGOT_CPU_CODE_READER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_CODE_READER_INL_H
#undef INGOT_CPU_CODE_READER_INL_H
#else
#define INGOT_CPU_CODE_READER_INL_H
#endif

#include "backend/cpu/kernels/integer_input-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

// Of one word of every row of a panel.
constexpr int kWordBytes = kPanelRows * sizeof(uint32_t);

HWY_INLINE Words load_word(const std::byte* group, int word) {
  return hn::LoadU(kWords, reinterpret_cast<const uint32_t*>(group + word * kWordBytes));
}

// The `bits` of each byte from bit `from` on, moved to bit `to`.
HWY_INLINE Words field(Words words, int from, int bits, int to = 0) {
  const Words moved = from >= to ? hn::ShiftRightSame(words, from - to) : hn::ShiftLeftSame(words, to - from);
  return hn::And(moved, hn::Set(kWords, byte_mask(bits) << to));
}

// A step's codes as they are, or widened: first its even columns, then its odd ones.
template <bool kWide>
HWY_INLINE Words word_of_step(Words codes, int word) {
  if (!kWide) return codes;
  const auto pairs = hn::BitCast(hn::ScalableTag<uint16_t>(), codes);
  return word == 0 ? hn::And(codes, hn::Set(kWords, 0x00FF00FF)) : hn::BitCast(kWords, hn::ShiftRight<8>(pairs));
}

// One step, a byte a code. Loops over steps are unrolled, so the choices here cost nothing.
template <int kBits>
HWY_INLINE Words load_step(const std::byte* group, int step) {
  if constexpr (kBits == 8) {
    return load_word(group, step);
  } else if constexpr (kBits == 6) {
    const int first = step / 4 * 3;
    if (step % 4 < 3) return field(load_word(group, first + step % 4), 0, 6);
    return field(hn::Xor3(hn::ShiftRight<2>(load_word(group, first)), hn::ShiftRight<4>(load_word(group, first + 1)),
                          hn::ShiftRight<6>(load_word(group, first + 2))),
                 0, 6);
  } else {
    constexpr int kLowBits = kBits & ~1, kStepsInWord = 8 / kLowBits;
    const Words low = field(load_word(group, step / kStepsInWord), step % kStepsInWord * kLowBits, kLowBits);
    return kBits == kLowBits ? low : hn::Or(low, field(load_word(group, kLowBits), step, 1, kLowBits));
  }
}

// A table's levels, as codes with a zero point of 128.
HWY_INLINE Words load_table(const int8_t* levels) {
  const hn::ScalableTag<int8_t> bytes;
  return hn::BitCast(kWords, hn::Xor(hn::LoadDup128(bytes, levels), hn::SignBit(bytes)));
}

template <int kBits, bool kWide, bool kTable>
struct PackedCodes {
  static constexpr int kGroupBytes = kBits * kWordBytes;

  explicit PackedCodes(const Codec& codec) : table(kTable ? load_table(codec.table->data()) : hn::Zero(kWords)) {}

  HWY_INLINE Words load(const std::byte* group, int word) const {
    const Words codes = load_step<kBits>(group, kWide ? word / 2 : word);
    return word_of_step<kWide>(kTable ? hn::TableLookupBytes(table, codes) : codes, word % 2);
  }

  Words table;
};

// Codes that unpack_codes has spread out, as [group, word, row].
template <bool kWide>
struct UnpackedCodes {
  static constexpr int kGroupBytes = (kWide ? 2 : 1) * kGroupSteps * kWordBytes;

  explicit UnpackedCodes(const Codec& /*codec*/) {}

  static HWY_INLINE Words load(const std::byte* group, int word) { return load_word(group, word); }
};

template <int kBits, bool kWide, bool kTable>
void unpack_codes(const Codec& codec, const std::byte* __restrict packed, int groups, std::byte* __restrict unpacked) {
  constexpr int kStepWords = kWide ? 2 : 1;
  const PackedCodes<kBits, kWide, kTable> codes(codec);
  for (int group = 0; group < groups; ++group) {
    HWY_UNROLL(2)
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      const std::byte* source = packed + group * kBits * kWordBytes + vector * sizeof(Words);
      auto* target = reinterpret_cast<uint32_t*>(unpacked + group * UnpackedCodes<kWide>::kGroupBytes);
      HWY_UNROLL(16)
      for (int word = 0; word < kGroupSteps * kStepWords; ++word) {
        hn::Store(codes.load(source, word), kWords, target + word * kPanelRows + vector * kLanes);
      }
    }
  }
}

// One for each row of a panel.
template <typename SubScale>
HWY_INLINE std::pair<Floats, Floats> load_sub_scales(const std::byte* source) {
#if HWY_ARCH_WASM  // which widens by one step at a time
  const auto shorts = load_widened<SubScale>(kShorts, source);
  return {hn::ConvertTo(kFloats, hn::PromoteLowerTo(kInts, shorts)),
          hn::ConvertTo(kFloats, hn::PromoteUpperTo(kInts, shorts))};
#else
  return {hn::ConvertTo(kFloats, load_widened<SubScale>(kInts, source)),
          hn::ConvertTo(kFloats, load_widened<SubScale>(kInts, source + kLanes))};
#endif
}

// Scales or offsets, times their sub-scales, as [part of a group, row]. Each sub-scale serves `repeats` parts.
template <typename Scale, typename SubScale, bool kRepeats>
void expand_scales(const Codec& codec, const std::byte* scales, const std::byte* sub_scales, int columns, int repeats,
                   float* out) {
  const int subs_in_scale = codec.has_sub_scales() ? codec.scale_group / codec.group : 0;
  const auto store = [&](Floats first, Floats second) HWY_ATTR {
    int left = repeats;
    do {
      hn::Store(first, kFloats, out);
      hn::Store(second, kFloats, out + kLanes);
      out += kPanelRows;
    } while (kRepeats && --left > 0);
  };
  for (const int scale_group = codec.scale_group; columns > 0; columns -= scale_group) {
    const Floats first = load_widened<Scale>(kFloats, scales);
    const Floats second = load_widened<Scale>(kFloats, scales + kLanes * sizeof(Scale));
    scales += kPanelRows * sizeof(Scale);
    if (subs_in_scale == 0) store(first, second);
    HWY_UNROLL(4)
    for (int sub = 0; sub < subs_in_scale; ++sub, sub_scales += kPanelRows) {
      const auto [first_sub, second_sub] = load_sub_scales<SubScale>(sub_scales);
      store(hn::Mul(first, first_sub), hn::Mul(second, second_sub));
    }
  }
}

template <typename SubScale>
auto scale_expander(ScaleFormat format, int repeats) {
  if (format == ScaleFormat::kF32) return expand_scales<float, SubScale, true>;
  if (format == ScaleFormat::kBF16) return expand_scales<hwy::bfloat16_t, SubScale, true>;
  return repeats > 1 ? expand_scales<hwy::float16_t, SubScale, true> : expand_scales<hwy::float16_t, SubScale, false>;
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
