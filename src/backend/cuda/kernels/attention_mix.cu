// For a cache of mixed heads: prepares and mixes a row's queries for the kernel that follows, kQueryStride apart, and
// if kStores its keys and values, which it rounds into the cache. A warp takes a query, a value, or one of the
// kKeyParts groups of a key.
#include "cache.cuh"
#include "mixing.cuh"

template <int kWidth, int kPadded, typename T>
inline void write_padded(const float* head, T* to) {
  for (int column = lane_index(); column < kPadded; column += 32)
    assign(to[column], column < kWidth ? head[column] : 0);
}

#if CODE_BITS
inline u16 bf16_of(float value) { return pack_bf16s(value, 0); }

// Rounds values that share a scale, to the same codes as quantize_group in backend/cache_codec.h.
template <int kMostValues>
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

  static int nearest_code(int units, int level) {
    const int twice = 2 * (units * level >> kUnitBits) + 1;
    int code = 0;
#pragma unroll
    for (int i = 0; i < 15; ++i) code += twice > CacheLevels::at(i) + CacheLevels::at(i + 1) ? 1 : 0;
    return code;
  }

  int units_of(float value) const { return __float2int_rn(value * to_units_); }

  template <typename Visit>
  void each(Visit visit) const {
#pragma unroll
    for (int first = 0; first < kMostValues; first += 32) {
      if (first + lane_index() < count_) visit(values_[first + lane_index()]);
    }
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

// The group that starts at column `first`.
template <int kWidth, int kGroup>
inline void write_codes(const float* head, int first, const Codes<kGroup>& to) {
  constexpr int kByteCodes = 8 / CODE_BITS;
  const Rounder<kGroup> rounder(head + first, min(kGroup, kWidth - first));
  if (lane_index() == 0) to.scale(first) = rounder.scale;
#pragma unroll
  for (int start = 0; start < kGroup; start += 32 * kByteCodes) {
    const int at = start + lane_index() * kByteCodes;
    if (at >= kGroup) break;
    to.codes[(first + at) / kByteCodes] =
        rounder.code(column_at(at)) | (CODE_BITS == 4 ? rounder.code(column_at(at + 1)) << 4 : 0);
  }
}
#endif

// Where a row's key and value go. It is found while the kernel before still runs.
struct Destination {
  CacheEntry halves{};
#if CODE_BITS
  CodedEntry coded;

  Destination(const Head& cache, int index) : coded(cache.coded(index)) {
    if (TIERED) halves = cache.recent[index];
  }
#else
  Destination(const Head& cache, int index) : halves(cache[index]) {}
#endif

  // The part after the key's last is the value.
  void store(const float* head, int part) const {
#if CODE_BITS
    if (part < kKeyParts) write_codes<kKeyWidth>(head, part * kKeyGroup, coded.key);
    if (part == kKeyParts) write_codes<kValueWidth>(head, 0, coded.value);
    if (!TIERED) return;
#endif
    if (part == 0) write_padded<kKeyWidth, kPaddedKey>(head, halves.key);
    if (part == kKeyParts) write_padded<kValueWidth, kPaddedValue>(head, halves.value);
  }
};

extern "C" __global__ void __launch_bounds__(kWarps * 32)
    attention_mix(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const i64 row_index = blockIdx.x;
  const RowData& row = arguments.rows[row_index];
  const int task = blockIdx.y * kWarps + warp_index();
  float* held = held_head();
  const auto prepare = [&]<int kWidth, typename Norm, typename Rotation>(HeadPreparer<kWidth, Norm, Rotation> preparer,
                                                                         const float* x, int heads, int head) {
    preparer.choose_head(head);
    await_inputs(stamp);
    preparer.template prepare<kWidth>(x + (row_index * heads + head) * kWidth,
                                      [&](int column, float value) { held[column] = value; });
    mix<kWidth>(held);
  };
  if (task < kHeads) {
    prepare(QueryPreparer(arguments.query, row), arguments.queries, kHeads, task);
    Query* query = static_cast<Query*>(arguments.prepared_queries) + (row_index * kHeads + task) * kQueryStride;
    write_padded<kKeyWidth, kQueryStride>(held, query);
  } else if (kStores && task < kHeads + (kKeyParts + 1) * kKeyHeads) {
    const int head = (task - kHeads) / (kKeyParts + 1), part = (task - kHeads) % (kKeyParts + 1);
    const Destination destination(Head(arguments, row, head), row.index);
    if (part < kKeyParts) {
      prepare(KeyPreparer(arguments.key, row), arguments.keys, kKeyHeads, head);
    } else {
      prepare(ValuePreparer({}, row), arguments.values, kKeyHeads, head);
    }
    destination.store(held, part);
  }
}
