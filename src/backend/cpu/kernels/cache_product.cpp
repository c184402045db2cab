// Products with 8- and 4-bit keys and values, as paged_cache.cpp stores them.
//
// Two 4-bit codes share a byte only if they are of one token, so that threads can store neighbouring tokens at once.
#include "backend/cpu/kernels/dispatch.h"

#define HWY_TARGET_INCLUDE "backend/cpu/kernels/cache_product.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/float_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats load_nibbles(const std::byte* source, bool high) {
  const hn::Rebind<uint8_t, decltype(kFloats)> bytes;
  const hn::Full128<int8_t> table;
  if constexpr (kLanes == kCacheLevels.size()) {
    const Ints codes = hn::BitCast(kInts, load_widened<uint8_t>(kWords, source));
    const auto indices =
        hn::IndicesFromVec(kFloats, high ? hn::ShiftRight<4>(codes) : hn::And(codes, hn::Set(kInts, 15)));
    return hn::TableLookupLanes(hn::ConvertTo(kFloats, load_widened<int8_t>(kInts, kCacheLevels.data())), indices);
  } else {
    const auto pairs = hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(source));
    const auto codes = high ? hn::ShiftRight<4>(pairs) : hn::And(pairs, hn::Set(bytes, 15));
    const auto levels = hn::TableLookupBytes(hn::LoadU(table, kCacheLevels.data()), codes);
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::BitCast(hn::RebindToSigned<decltype(bytes)>(), levels)));
  }
}

struct ByteKeys : Widened<int8_t> {
  static constexpr int kScaledSteps = kKeyGroup;
};

// A byte is two columns of a row.
struct NibbleKeys : Widened<int8_t> {
  static constexpr int kColumns = 2, kInputWords = 2, kScaledSteps = kKeyGroup / 2;

  static HWY_INLINE Floats load(const std::byte* step, int vector, int word) {
    return load_nibbles(step + vector * kLanes, word == 1);
  }
};

// A byte is the same lane of a panel's two vectors.
struct NibbleValues : Widened<int8_t> {
  static constexpr int kStepBytes = kLanes;

  static HWY_INLINE Floats load(const std::byte* step, int vector, int /*word*/) {
    return load_nibbles(step, vector == 1);
  }
};

Multiplier* entry(CacheType type, bool keys) {
  if (type == CacheType::kQ8 && keys) return new FloatMultiplier<ByteKeys>;
  if (type == CacheType::kQ8) return new FloatMultiplier<Widened<int8_t>>;
  if (keys) return new FloatMultiplier<NibbleKeys>;
  return new FloatMultiplier<NibbleValues>;
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
std::unique_ptr<ingot::cpu::Multiplier> ingot::cpu::cache_product(Target target, CacheType type, bool keys) {
  return std::unique_ptr<Multiplier>(INGOT_CPU_ENTRY(target)(type, keys));
}
#endif
