// How keys and values are kept, on every backend.
//
// At 8 or 4 bits a head is first mixed, which spreads its outlier channels over all of its columns. Queries are mixed
// too, so scores do not change, and the sum of values is mixed again, which undoes it. A key then has a scale for each
// 32 columns. A value has one for its head, which multiplies its probability and so costs attention nothing.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "quant/codec.h"

namespace ingot {

struct CacheSlot;
struct Graph;

// Tiered is kQ4, with the last kRecentTokens that a row sees read from a sliding slot of mixed f16 beside it.
enum class CacheType { kF32, kF16, kQ8, kQ4, kTiered };

constexpr std::array<std::string_view, 5> kCacheTypeNames = {"f32", "f16", "q8", "q4", "tiered"};
constexpr int kRecentTokens = 256;
constexpr int kKeyGroup = 32;

// What a 4-bit code stands for.
constexpr std::array<int8_t, 16> kCacheLevels = kIq4Levels;

constexpr bool mixes_heads(CacheType type) { return type != CacheType::kF32 && type != CacheType::kF16; }

// For a tiered cache, gives a recent tier to each slot that holds more than one would. Call it before planning pages.
void add_recent_tiers(Graph& graph, CacheType type);

// Never kTiered.
CacheType type_of_slot(const CacheSlot& slot, CacheType type);

// Whether a slot holds only keys, and reads its values from them. Mixing a key would spoil that.
bool holds_only_keys(const CacheSlot& slot, CacheType type);

// Of the key and the value of one head of one token.
int head_bytes(const CacheSlot& slot, CacheType type);

// The orthonormal Walsh-Hadamard transform of each block of the largest power of two that divides the width.
void mix_head(std::span<float> head);

// Rounds values that share a scale, to kQ8 or kQ4, and returns the scale: a bf16, or NaN if any value is not finite.
float quantize_group(CacheType type, std::span<const float> values, int8_t* codes);

// Replaces a head by what reading it back from the cache gives.
void round_head(const CacheSlot& slot, CacheType type, bool is_key, std::span<float> head);

}  // namespace ingot
