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

// A vector's worth of T, widened to the lanes of `tag`.
template <typename T, typename Tag>
HWY_INLINE auto load_widened(Tag tag, const void* source) {
  if constexpr (std::is_same_v<T, hn::TFromD<Tag>>) {
    return hn::LoadU(tag, static_cast<const T*>(source));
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
