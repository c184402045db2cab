// For a cache of mixed heads: prepares and mixes a row's queries for the kernel that follows, kQueryStride apart, and
// if kStores its keys and values, which it rounds into the cache. A warp takes one query, key or value.
#include "cache.cuh"
#include "mixing.cuh"

template <int kWidth, int kPadded, typename T>
inline void write_padded(const float* head, T* to) {
  for (int column = lane_index(); column < kPadded; column += 32)
    assign(to[column], column < kWidth ? head[column] : 0);
}

#if CODE_BITS
inline u16 bf16_of(float value) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Rounds values that share a scale, to the same codes as quantize_group in backend/cache_codec.h.
class Rounder {
 public:
  Rounder(const float* values, int count) : values_(values), count_(count) {
    int largest = 0;
    each([&](float value) { largest = max(largest, __float_as_int(value) & 0x7FFFFFFF); });
    const float magnitude = __int_as_float(__reduce_max_sync(kAllLanes, largest));
    usable_ = magnitude >= 1e-30F && magnitude < kInfinity;
    if (!usable_) {
      scale = bf16_of(magnitude * 0);
    } else if (CODE_BITS == 8) {
      scale = bf16_of(magnitude / 126.4F);
      to_units_ = 1 / __uint_as_float(u32{scale} << 16);
    } else {
      bool positive = false;
      each([&](float value) { positive = positive || value == magnitude; });
      to_units_ = (1 << kUnitBits) / (__any_sync(kAllLanes, positive) ? magnitude : -magnitude);
      choose_level();
    }
  }

  // Past the values, a code for next to nothing.
  u32 code(int column) const {
    if (!usable_ || column >= count_) return CODE_BITS == 8 ? 0 : 8;
    const int units = units_of(values_[column]);
    return CODE_BITS == 8 ? units & 0xFF : nearest_code(units, level_);
  }

  u16 scale;

 private:
  static constexpr int kUnitBits = 9;

  static int level_of(int code) { return level_at(levels_of(code), 0); }

  static int nearest_code(int units, int level) {
    const int twice = 2 * (units * level >> kUnitBits) + 1;
    int code = 0;
#pragma unroll
    for (int step = 8; step > 0; step /= 2)
      code += twice > level_of(code + step - 1) + level_of(code + step) ? step : 0;
    return code;
  }

  int units_of(float value) const { return __float2int_rn(value * to_units_); }

  template <typename Visit>
  void each(Visit visit) const {
    for (int column = lane_index(); column < count_; column += 32) visit(values_[column]);
  }

  void choose_level() {
    const int levels[] = {-115, -127, -140, 108, 120};
    float best_fit = -1, best_product = 0;
#pragma unroll
    for (int i = 0; i < 5; ++i) {
      int product = 0, level_squares = 0;
      each([&](float value) {
        const int units = units_of(value), rounded = level_of(nearest_code(units, levels[i]));
        product += units * rounded;
        level_squares += rounded * rounded;
      });
      const float along = __reduce_add_sync(kAllLanes, product);
      const float fit = along * along / static_cast<float>(__reduce_add_sync(kAllLanes, level_squares));
      if (fit > best_fit) best_fit = fit, best_product = along, level_ = levels[i];
    }
    int squares = 0;
    each([&](float value) { squares += units_of(value) * units_of(value); });
    scale = bf16_of(static_cast<float>(__reduce_add_sync(kAllLanes, squares)) / best_product / to_units_);
  }

  const float* values_;
  int count_;
  bool usable_;
  float to_units_ = 0;
  int level_ = 0;
};

template <int kWidth, int kPadded, int kGroup>
inline void write_codes(const float* head, const Codes<kGroup>& to) {
  for (int first = 0; first < kWidth; first += kGroup) {
    const Rounder rounder(head + first, min(kGroup, kWidth - first));
    if (lane_index() == 0) to.scales[first / kGroup] = rounder.scale;
    constexpr int kByteCodes = 8 / CODE_BITS;
    for (int at = lane_index() * kByteCodes; at < min(kGroup, kPadded - first); at += 32 * kByteCodes) {
      to.codes[(first + at) / kByteCodes] = rounder.code(at) | (CODE_BITS == 4 ? rounder.code(at + 1) << 4 : 0);
    }
  }
}
#endif

inline void store(const float* head, const Head& cache, int index, bool is_key) {
#if CODE_BITS
  const CodedEntry coded = CodedHead::codes_in(cache.page(index), index);
  if (is_key) write_codes<kKeyWidth, kPaddedKey>(head, coded.key);
  if (!is_key) write_codes<kValueWidth, kPaddedValue>(head, coded.value);
  if (!TIERED) return;
  const CacheEntry entry = cache.recent[index];
#else
  const CacheEntry entry = cache[index];
#endif
  if (is_key) write_padded<kKeyWidth, kPaddedKey>(head, entry.key);
  if (!is_key) write_padded<kValueWidth, kPaddedValue>(head, entry.value);
}

extern "C" __global__ void __launch_bounds__(kWarps * 32)
    attention_mix(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const i64 row_index = blockIdx.x;
  const RowData& row = arguments.rows[row_index];
  const int task = blockIdx.y * kWarps + warp_index();
  float* held = held_head();
  const auto hold = [&](int column, float value) { held[column] = value; };
  await_inputs(stamp);
  if (task < kHeads) {
    QueryPreparer queries(arguments.query, row);
    queries.choose_head(task);
    queries.prepare<kKeyWidth>(arguments.queries + (row_index * kHeads + task) * kKeyWidth, hold);
    mix<kKeyWidth>(held);
    Query* query = static_cast<Query*>(arguments.prepared_queries) + (row_index * kHeads + task) * kQueryStride;
    write_padded<kKeyWidth, kQueryStride>(held, query);
  } else if (kStores && task < kHeads + 2 * kKeyHeads) {
    const int head = (task - kHeads) / 2;
    const bool is_key = (task - kHeads) % 2 == 0;
    if (is_key) {
      KeyPreparer keys(arguments.key, row);
      keys.choose_head(head);
      keys.prepare<kKeyWidth>(arguments.keys + (row_index * kKeyHeads + head) * kKeyWidth, hold);
      mix<kKeyWidth>(held);
    } else {
      ValuePreparer({}, row).prepare<kValueWidth>(arguments.values + (row_index * kKeyHeads + head) * kValueWidth,
                                                  hold);
      mix<kValueWidth>(held);
    }
    store(held, Head(arguments, row, head), row.index, is_key);
  }
}
