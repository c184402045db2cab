#include "backend/cache_codec.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "graph/graph.h"

namespace ingot {
namespace {

float round_to_bf16(float value) { return float_from_bf16(bf16_from_float(value)); }

// The 4-bit code that is nearest to each whole number from -128 to 127, plus a half.
constexpr auto kNearestCodes = [] {
  std::array<int8_t, 256> codes{};
  for (int i = 0, code = 0; i < 256; ++i) {
    if (code < 15 && 2 * (i - 128) + 1 > kCacheLevels[code] + kCacheLevels[code + 1]) ++code;
    codes[i] = code;
  }
  return codes;
}();

int nearest_whole(float value) {
  constexpr float kRounder = 0x1.8p23F;
  return static_cast<int>(value + kRounder - kRounder);
}

float quantize_to_q8(std::span<const float> values, float extreme, int8_t* codes) {
  // Rounding the scale may shrink it by 0.4%.
  const float scale = round_to_bf16(std::fabs(extreme) / 126.4F), inverse = 1 / scale;
  for (size_t i = 0; i < values.size(); ++i) codes[i] = nearest_whole(values[i] * inverse);
  return scale;
}

// Tries a few levels for the extreme value, and keeps the codes that point most nearly along the values. The scale then
// preserves the product of a key with itself, so that strong scores do not shrink. Sums are of whole numbers, so a GPU
// gets the same in any order.
float quantize_to_q4(std::span<const float> values, float extreme, int8_t* codes) {
  constexpr int kUnitBits = 9;
  const float to_units = (1 << kUnitBits) / extreme;
  const auto code_of = [](int units, int level) {
    return kNearestCodes[std::clamp((units * level >> kUnitBits) + 128, 0, 255)];
  };
  float best_fit = -1, best_product = 0;
  int best_level = 0;
  for (const int level : {-115, -127, -140, 108, 120}) {
    int64_t product = 0, level_squares = 0;
    for (const float value : values) {
      const int units = nearest_whole(value * to_units);
      const int8_t rounded = kCacheLevels[code_of(units, level)];
      product += units * rounded;
      level_squares += rounded * rounded;
    }
    const float along = product, fit = along * along / static_cast<float>(level_squares);
    if (fit > best_fit) best_fit = fit, best_product = along, best_level = level;
  }
  int64_t squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const int units = nearest_whole(values[i] * to_units);
    codes[i] = code_of(units, best_level);
    squares += units * units;
  }
  return round_to_bf16(static_cast<float>(squares) / best_product / to_units);
}

}  // namespace

void add_recent_tiers(Graph& graph, CacheType type) {
  if (type != CacheType::kTiered) return;
  std::vector<int>& windows = graph.page_table_windows;
  for (size_t index = 0, count = graph.caches.size(); index < count; ++index) {
    CacheSlot recent = graph.caches[index];
    if (recent.window > 0 && recent.window <= kRecentTokens) continue;
    recent.window = kRecentTokens;
    recent.page_table = std::ranges::find(windows, kRecentTokens) - windows.begin();
    if (recent.page_table == windows.size()) windows.push_back(kRecentTokens);
    graph.caches[index].recent_tier = graph.caches.size();
    graph.caches.push_back(recent);
  }
}

CacheType type_of_slot(const CacheSlot& slot, CacheType type) {
  if (type != CacheType::kTiered) return type;
  return slot.recent_tier ? CacheType::kQ4 : CacheType::kF16;
}

bool holds_only_keys(const CacheSlot& slot, CacheType type) { return slot.values_in_keys && !mixes_heads(type); }

int head_bytes(const CacheSlot& slot, CacheType type) {
  const int columns = slot.key_width + (holds_only_keys(slot, type) ? 0 : slot.value_width);
  const int scales = (slot.key_width + kKeyGroup - 1) / kKeyGroup * sizeof(uint16_t) + sizeof(float);
  switch (type_of_slot(slot, type)) {
    case CacheType::kF32: return 4 * columns;
    case CacheType::kF16: return 2 * columns;
    case CacheType::kQ8: return columns + scales;
    default: return (columns + 1) / 2 + scales;
  }
}

void mix_head(std::span<float> head) {
  const size_t block = head.size() & -head.size();
  // Each pass writes the sums and the differences of neighbours to separate halves, which vectorises at every stride.
  thread_local std::vector<float> scratch;
  scratch.resize(block);
  const float factor = 1 / std::sqrt(static_cast<float>(block));
  for (float* first = head.data(); first < head.data() + head.size(); first += block) {
    float *from = first, *to = scratch.data();
    for (size_t done = 1; done < block; done *= 2, std::swap(from, to)) {
      for (size_t i = 0; i < block / 2; ++i) {
        to[i] = from[2 * i] + from[2 * i + 1];
        to[block / 2 + i] = from[2 * i] - from[2 * i + 1];
      }
    }
    for (size_t i = 0; i < block; ++i) first[i] = from[i] * factor;
  }
}

float quantize_group(CacheType type, std::span<const float> values, int8_t* codes) {
  // As integers, NaN and infinity are the largest magnitudes.
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<int32_t>(std::fabs(value)));
  const auto magnitude = std::bit_cast<float>(largest);
  if (!std::isfinite(magnitude) || magnitude < 1e-30F) {
    std::fill_n(codes, values.size(), 0);
    return magnitude * 0;
  }
  if (type == CacheType::kQ8) return quantize_to_q8(values, magnitude, codes);
  return quantize_to_q4(values, std::ranges::count(values, magnitude) > 0 ? magnitude : -magnitude, codes);
}

void round_head(const CacheSlot& slot, CacheType type, bool is_key, std::span<float> head) {
  if (type == CacheType::kF32) return;
  if (mixes_heads(type)) mix_head(head);
  if (const CacheType kept = type_of_slot(slot, type); kept == CacheType::kF16) {
    for (float& value : head) value = float_from_f16(f16_from_float(value));
  } else {
    std::vector<int8_t> codes(head.size());
    for (size_t first = 0, group = is_key ? kKeyGroup : head.size(); first < head.size(); first += group) {
      const std::span<float> values = head.subspan(first, std::min(group, head.size() - first));
      const float scale = quantize_group(kept, values, codes.data());
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = scale * (kept == CacheType::kQ8 ? codes[i] : kCacheLevels[codes[i]]);
      }
    }
  }
  if (mixes_heads(type)) mix_head(head);
}

}  // namespace ingot
