// The vector types and small helpers that all kernels share. Like every -inl.h file, it is read once for each target.
#if defined(INGOT_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_VECTORS_INL_H
#undef INGOT_CPU_VECTORS_INL_H
#else
#define INGOT_CPU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "backend/cpu/memory.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<uint32_t> kWords;
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;
using Words = hn::Vec<decltype(kWords)>;

constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr int kPanelVectors = 2;
constexpr int kPanelRows = kPanelVectors * kLanes;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }

// Calls `work(first, count)` for each vector of an array that is not padded. Only the last call's masks cost anything.
template <typename Work>
HWY_INLINE void for_vectors(int size, const Work& work) {
  int first = 0;
  for (; first + kLanes <= size; first += kLanes) work(first, std::integral_constant<int, kLanes>());
  if (first < size) work(first, size - first);
}

HWY_INLINE Floats load(const float* source, int count = kLanes) {
  return count == kLanes ? hn::LoadU(kFloats, source) : hn::LoadN(kFloats, source, count);
}

HWY_INLINE void store(Floats values, float* out, int count = kLanes) {
  count == kLanes ? hn::StoreU(values, kFloats, out) : hn::StoreN(values, kFloats, out, count);
}

#if HWY_ARCH_WASM
// A browser builds a vector constant anew each time round a loop, unless it has to load it.
template <uint32_t kBits>
inline uint32_t opaque_word = kBits;

template <uint32_t kBits>
HWY_INLINE Words constant_words() {
  return hn::Set(kWords, opaque_word<kBits>);
}

// Highway's emulation takes three times as long, and makes infinity finite. A magnitude's exponent moves to the top of
// f32's range, so that infinity stays so, and is scaled back. A subnormal, read as if it were normal, is then half way
// from its true value to 2^-14.
HWY_INLINE Floats load_halves(const void* source) {
  const Words bits = hn::ShiftLeft<13>(Words{wasm_i32x4_load16x4(source)});
  const Words moved = hn::Add(hn::And(bits, constant_words<0x0FFFE000>()), constant_words<(255 - 31) << 23>());
  const Floats normal = hn::Mul(hn::BitCast(kFloats, moved), hn::BitCast(kFloats, constant_words<(127 - 112) << 23>()));
  const Floats subnormal = hn::Sub(hn::Add(normal, normal), hn::BitCast(kFloats, constant_words<(127 - 14) << 23>()));
  return hn::Or(Floats{wasm_f32x4_pmin(normal.raw, subnormal.raw)},
                hn::BitCast(kFloats, hn::And(bits, constant_words<0x80000000>())));
}
#else
template <uint32_t kBits>
HWY_INLINE Words constant_words() {
  return hn::Set(kWords, kBits);
}

HWY_INLINE Floats load_halves(const void* source) {
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> halves;
  return hn::PromoteTo(kFloats, hn::LoadU(halves, static_cast<const hwy::float16_t*>(source)));
}
#endif

// A vector's worth of T, widened to the lanes of `tag`.
template <typename T, typename Tag>
HWY_INLINE auto load_widened(Tag tag, const void* source) {
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    return hn::LoadU(tag, static_cast<const T*>(source));
  } else if constexpr (std::is_same_v<T, hwy::float16_t>) {
    return load_halves(source);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), static_cast<const T*>(source)));
  }
}

// Any four bytes, in every lane. As a float, that takes a load and no arithmetic unit.
template <typename Tag>
HWY_INLINE auto broadcast_word(Tag tag, const void* source) {
  float word;
  hwy::CopyBytes<sizeof word>(static_cast<const char*>(source), &word);
  return hn::BitCast(tag, hn::Set(kFloats, word));
}

// Where a tile's sums wait between one chunk and the next.
template <int kRows, int kVectors>
struct Accumulators {
  float* data;
  ptrdiff_t stride;

  HWY_INLINE void load(bool accumulate, Floats (&sums)[kRows][kVectors]) const {
    HWY_UNROLL(32)
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i / kVectors][i % kVectors] = accumulate ? hn::Load(kFloats, at(i)) : hn::Zero(kFloats);
    }
  }

  HWY_INLINE void store(const Floats (&sums)[kRows][kVectors]) const {
    HWY_UNROLL(32)
    for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i / kVectors][i % kVectors], kFloats, at(i));
  }

  HWY_INLINE float* at(int i) const { return data + i / kVectors * stride + i % kVectors * kLanes; }
};

// Makes the compiler finish `vector` here. Left alone, it reorders a tile's integer sums until they spill.
template <typename Vector>
HWY_INLINE void settle(Vector& vector) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#elif HWY_ARCH_WASM
  static_cast<void>(vector);  // the browser allocates the registers
#else
  asm volatile("" : "+w"(vector.raw));
#endif
}

template <int kBytes>
HWY_INLINE void prefetch(const std::byte* source) {
  HWY_UNROLL(32)
  for (int offset = 0; offset < kBytes; offset += kCacheLine) __builtin_prefetch(source + offset);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
