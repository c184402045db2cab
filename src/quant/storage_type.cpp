// The table of storage types.
#include "quant/storage_type.h"

#include <algorithm>
#include <array>
#include <cassert>

#include "quant/ggml_blocks.h"

namespace ingot {
namespace {

using namespace ggml;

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

// No code needs these by name.
constexpr std::array<int8_t, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
constexpr std::array<int8_t, 16> kFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
constexpr std::array kOtherTypes = {
    block_type<unpack_q4_1, 20>("Q4_1", {.bits = 4, .has_offset = true}),
    block_type<unpack_q5_1, 24>("Q5_1", {.bits = 5, .has_offset = true}),
    block_type<unpack_q2_k, 84>("Q2_K", {.bits = 2, .group = 16, .scale_group = 256, .has_offset = true}),
    block_type<unpack_q3_k, 110>("Q3_K", {.bits = 3, .zero_point = 4, .group = 16, .scale_group = 256}),
    block_type<unpack_q4_0, 18>("IQ4_NL", {.bits = 4, .table = &kIq4Levels}),
    block_type<unpack_iq4_xs, 136>("IQ4_XS", {.bits = 4, .scale_group = 256, .table = &kIq4Levels}),
    block_type<unpack_mxfp4, 17>("MXFP4", {.bits = 4, .scale_format = ScaleFormat::kBF16, .table = &kFp4Levels}),
};

std::span<const StorageType* const> storage_types() {
  static const std::vector<const StorageType*> kTypes = [] {
    std::vector types = {&kF32, &kF16, &kBF16, &kQ8_0, &kQ4_0, &kQ5_0, &kQ4_K, &kQ5_K, &kQ6_K};
    for (const StorageType& type : kOtherTypes) types.push_back(&type);
    return types;
  }();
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
