// The table of storage types, and an unpacker for each. The block layouts are GGML's.
#include "quant/storage_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstring>

#include "base/half.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

// An unpacker returns this, so that the compiler knows that its stores alias nothing.
template <size_t kValues, size_t kSubScales = 0>
struct Block {
  std::array<uint8_t, kValues> codes;
  float scale;
  float offset;
  std::array<int8_t, kSubScales> sub_scales;
  std::array<uint8_t, kSubScales> sub_offsets;
};

template <typename Value>
Value load(const void* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

float load_f16(const void* bytes) { return float_from_f16(load<uint16_t>(bytes)); }
float load_bf16(const void* bytes) { return float_from_bf16(load<uint16_t>(bytes)); }

// The low halves of kBytes bytes, then their high halves.
template <int kBytes>
void split_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  // A loop of 16 would be unrolled first, and then not be vectorised.
#pragma GCC unroll 4
  for (int i = 0; i < kBytes; ++i) {
    codes[i] = bytes[i] & 15;
    codes[i + kBytes] = bytes[i] >> 4;
  }
}

// f16 scale, 32 signed bytes.
Block<32> unpack_q8_0(const uint8_t* bytes) {
  Block<32> block{.scale = load_f16(bytes)};
  for (int i = 0; i < 32; ++i) block.codes[i] = bytes[2 + i] ^ 0x80;
  return block;
}

// f16 scale, 16 bytes of nibbles.
Block<32> unpack_q4_0(const uint8_t* bytes) {
  Block<32> block{.scale = load_f16(bytes)};
  split_nibbles<16>(bytes + 2, block.codes.data());
  return block;
}

// f16 scale, 32 fifth bits, 16 bytes of nibbles.
Block<32> unpack_q5_0(const uint8_t* bytes) {
  // Each bit of the index, as bit 4 of a byte.
  static constexpr auto kSpread = [] {
    std::array<uint64_t, 256> spread{};
    for (int bits = 0; bits < 256; ++bits) {
      for (int i = 0; i < 8; ++i) spread[bits] |= static_cast<uint64_t>((bits >> i) & 1) << (8 * i + 4);
    }
    return spread;
  }();
  Block<32> block{.scale = load_f16(bytes)};
  split_nibbles<16>(bytes + 6, block.codes.data());
  auto words = std::bit_cast<std::array<uint64_t, 4>>(block.codes);
  for (int i = 0; i < 4; ++i) words[i] |= kSpread[bytes[2 + i]];
  block.codes = std::bit_cast<std::array<uint8_t, 32>>(words);
  return block;
}

// What Q4_K and Q5_K share: f16 scale, f16 offset, and eight 6-bit sub-scales and sub-offsets in 12 bytes.
Block<256, 8> unpack_k_nibbles(const uint8_t* bytes, const uint8_t* nibbles) {
  Block<256, 8> block;
  block.scale = load_f16(bytes);
  block.offset = load_f16(bytes + 2);
  const uint8_t* packed = bytes + 4;
  for (int i = 0; i < 4; ++i) {
    block.sub_scales[i] = packed[i] & 63;
    block.sub_offsets[i] = packed[i + 4] & 63;
    block.sub_scales[i + 4] = (packed[i + 8] & 15) | ((packed[i] >> 6) << 4);
    block.sub_offsets[i + 4] = (packed[i + 8] >> 4) | ((packed[i + 4] >> 6) << 4);
  }
  for (int quarter = 0; quarter < 4; ++quarter) split_nibbles<32>(nibbles + 32 * quarter, &block.codes[64 * quarter]);
  return block;
}

Block<256, 8> unpack_q4_k(const uint8_t* bytes) { return unpack_k_nibbles(bytes, bytes + 16); }

// Before the nibbles come 32 bytes of fifth bits: bit g of each belongs to group g.
Block<256, 8> unpack_q5_k(const uint8_t* bytes) {
  Block<256, 8> block = unpack_k_nibbles(bytes, bytes + 48);
  const auto fifth_bits = load<std::array<uint8_t, 32>>(bytes + 16);
  for (int group = 0; group < 8; ++group) {
    const uint8_t mask = 1 << group;
    for (int i = 0; i < 32; ++i) block.codes[32 * group + i] |= (fifth_bits[i] & mask) != 0 ? 16 : 0;
  }
  return block;
}

// 128 bytes of nibbles, 64 of bit pairs, 16 signed sub-scales, f16 scale.
Block<256, 16> unpack_q6_k(const uint8_t* bytes) {
  Block<256, 16> block;
  block.scale = load_f16(bytes + 208);
  block.offset = 0;
  block.sub_scales = load<std::array<int8_t, 16>>(bytes + 192);
  block.sub_offsets = {};
  for (int half = 0; half < 2; ++half) {
    uint8_t* codes = &block.codes[128 * half];
    split_nibbles<64>(bytes + 64 * half, codes);
    const auto pairs = load<std::array<uint8_t, 32>>(bytes + 128 + 32 * half);
    for (int quarter = 0; quarter < 4; ++quarter) {
      for (int i = 0; i < 32; ++i) codes[32 * quarter + i] |= ((pairs[i] >> (2 * quarter)) & 3) << 4;
    }
  }
  return block;
}

template <auto kUnpack, int kBytes>
void unpack_blocks(std::span<const std::byte> blocks, LoweredRows& out) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(blocks.data());
  uint8_t* codes = out.codes.data();
  float* scales = out.scales.data();
  float* offsets = out.offsets.empty() ? nullptr : out.offsets.data();
  int8_t* sub_scales = out.sub_scales.data();
  uint8_t* sub_offsets = out.sub_offsets.data();
  for (size_t i = 0; i < blocks.size() / kBytes; ++i) {
    const auto block = kUnpack(bytes + i * kBytes);
    codes = std::copy(block.codes.begin(), block.codes.end(), codes);
    scales[i] = block.scale;
    sub_scales = std::copy(block.sub_scales.begin(), block.sub_scales.end(), sub_scales);
    if (offsets == nullptr) continue;
    offsets[i] = block.offset;
    sub_offsets = std::copy(block.sub_offsets.begin(), block.sub_offsets.end(), sub_offsets);
  }
}

template <auto kLoad, int kBytes>
void widen_values(std::span<const std::byte> bytes, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) out[i] = kLoad(&bytes[i * kBytes]);
}

template <auto kLoad, int kBytes>
constexpr StorageType float_type(std::string_view name) {
  return {.name = name, .block_bytes = kBytes, .widen = widen_values<kLoad, kBytes>};
}

template <auto kUnpack, int kBytes>
constexpr StorageType block_type(std::string_view name, Codec codec) {
  return {.name = name,
          .block_values = codec.scale_group,
          .block_bytes = kBytes,
          .codec = codec,
          .unpack = unpack_blocks<kUnpack, kBytes>};
}

void decode_lowered(const Codec& codec, const LoweredRows& rows, float* out) {
  const size_t groups = rows.codes.size() / codec.group;
  const int groups_per_scale = codec.scale_group / codec.group;
  for (size_t group = 0; group < groups; ++group) {
    float scale = rows.scales[group / groups_per_scale];
    float offset = codec.has_offset ? rows.offsets[group / groups_per_scale] : 0;
    if (!rows.sub_scales.empty()) scale *= rows.sub_scales[group];
    if (!rows.sub_offsets.empty()) offset *= rows.sub_offsets[group];
    for (size_t i = group * codec.group; i < (group + 1) * codec.group; ++i) {
      const int level = codec.table != nullptr ? (*codec.table)[rows.codes[i]] : rows.codes[i] - codec.zero_point;
      out[i] = scale * level - offset;
    }
  }
}

}  // namespace

constexpr StorageType kF32 = float_type<load<float>, 4>("F32");
constexpr StorageType kF16 = float_type<load_f16, 2>("F16");
constexpr StorageType kBF16 = float_type<load_bf16, 2>("BF16");
constexpr StorageType kQ8_0 = block_type<unpack_q8_0, 34>("Q8_0", {.bits = 8, .zero_point = 128});
constexpr StorageType kQ4_0 = block_type<unpack_q4_0, 18>("Q4_0", {.bits = 4, .zero_point = 8});
constexpr StorageType kQ5_0 = block_type<unpack_q5_0, 22>("Q5_0", {.bits = 5, .zero_point = 16});
constexpr StorageType kQ4_K = block_type<unpack_q4_k, 144>("Q4_K", {.bits = 4, .scale_group = 256, .has_offset = true});
constexpr StorageType kQ5_K = block_type<unpack_q5_k, 176>("Q5_K", {.bits = 5, .scale_group = 256, .has_offset = true});
constexpr StorageType kQ6_K =
    block_type<unpack_q6_k, 210>("Q6_K", {.bits = 6, .zero_point = 32, .group = 16, .scale_group = 256});

std::span<const StorageType* const> storage_types() {
  static constexpr std::array kTypes = {&kF32, &kF16, &kBF16, &kQ8_0, &kQ4_0, &kQ5_0, &kQ4_K, &kQ5_K, &kQ6_K};
  return kTypes;
}

const StorageType* find_storage_type(std::string_view name) {
  const auto types = storage_types();
  const auto type = std::ranges::find(types, name, &StorageType::name);
  return type == types.end() ? nullptr : *type;
}

void lower(const StorageType& type, std::span<const std::byte> blocks, LoweredRows& out) {
  assert(type.codec && blocks.size() % type.block_bytes == 0);
  const Codec& codec = *type.codec;
  const size_t values = blocks.size() / type.block_bytes * type.block_values;
  out.codes.resize(values);
  out.scales.resize(values / codec.scale_group);
  out.offsets.resize(codec.has_offset ? out.scales.size() : 0);
  out.sub_scales.resize(codec.has_sub_scales() ? values / codec.group : 0);
  out.sub_offsets.resize(codec.has_offset ? out.sub_scales.size() : 0);
  type.unpack(blocks, out);
}

void decode(const StorageType& type, std::span<const std::byte> blocks, std::span<float> out) {
  assert(out.size() % type.block_values == 0 && type.bytes(out.size()) == blocks.size());
  if (!type.codec) return type.widen(blocks, out);
  constexpr size_t kValuesAtOnce = 8192;  // which stay in L1 between the two passes
  LoweredRows lowered;
  for (size_t first = 0; first < out.size(); first += kValuesAtOnce) {
    lower(type, blocks.subspan(type.bytes(first), type.bytes(std::min(kValuesAtOnce, out.size() - first))), lowered);
    decode_lowered(*type.codec, lowered, &out[first]);
  }
}

}  // namespace ingot
