// The table of storage types.
#include "quant/storage_type.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <map>
#include <string>
#include <tuple>

#include "base/format.h"
#include "quant/iq_blocks.h"
#include "quant/mlx_types.h"
#include "quant/small_floats.h"
#include "quant/trellis.h"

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

// A scale that is a fraction of an f16 may be none itself.
template <auto kUnpack, int kBytes>
constexpr StorageType codebook_type(std::string_view name, int bits, int group, const std::array<int8_t, 16>& levels) {
  return block_type<kUnpack, kBytes>(
      name, {.bits = bits, .group = group, .scale_group = 256, .scale_format = ScaleFormat::kF32, .table = &levels});
}

template <int kBits>
Block<trellis::kBlockValues> unpack_trellis(const uint8_t* bytes) {
  Block<trellis::kBlockValues> block{.scale = trellis::scale(bytes[0])};
#pragma GCC unroll 8
  for (int i = 0; i < trellis::kBlockValues; ++i) {
    block.codes[i] = trellis::code(trellis::state_at(bytes + 1, trellis::kBlockValues, kBits, i));
  }
  return block;
}

template <int kBits>
constexpr StorageType trellis_type(std::string_view name) {
  return block_type<unpack_trellis<kBits>, 1 + trellis::kBlockValues * kBits / 8>(name,
                                                                                  {.zero_point = trellis::kZeroPoint,
                                                                                   .group = trellis::kBlockValues,
                                                                                   .scale_group = trellis::kBlockValues,
                                                                                   .scale_format = ScaleFormat::kBF16});
}

// Four E4M3 scales, of which NaN means 0, and then 8 bytes of nibbles for each. The table holds twice each value.
void unpack_nvfp4(std::span<const std::byte> blocks, LoweredRows& out) {
  for (size_t group = 0; group < out.scales.size(); ++group) {
    const auto* block = reinterpret_cast<const uint8_t*>(&blocks[group / 4 * 36]);
    out.scales[group] = block[group % 4] == 127 ? 0 : float_from_e4m3(block[group % 4] & 127) / 2;
    split_nibbles<8>(block + 4 + group % 4 * 8, &out.codes[16 * group]);
  }
}

// MLX's codes are a stream of bits, the lowest first. `count` is a multiple of 8.
template <int kBits>
void unpack_stream(const std::byte* stream, size_t count, uint8_t* codes) {
  for (size_t first = 0; first < count; first += 8, stream += kBits) {
    uint64_t word = 0;
    std::memcpy(&word, stream, kBits);
    for (int i = 0; i < 8; ++i) codes[first + i] = word >> kBits * i & ((1 << kBits) - 1);
  }
}

template <auto kLoad, int kBytes>
void unpack_affine(std::span<const std::byte> blocks, LoweredRows& out) {
  constexpr decltype(&unpack_stream<8>) kStreams[] = {nullptr,          nullptr,          unpack_stream<2>,
                                                      unpack_stream<3>, unpack_stream<4>, unpack_stream<5>,
                                                      unpack_stream<6>, nullptr,          unpack_stream<8>};
  if (blocks.empty()) return;
  const size_t group = out.codes.size() / out.scales.size(), block_bytes = blocks.size() / out.scales.size();
  const auto unpack_codes = kStreams[(block_bytes - 2 * kBytes) * 8 / group];
  for (size_t i = 0; i < out.scales.size(); ++i) {
    const std::byte* block = &blocks[i * block_bytes];
    out.scales[i] = kLoad(block);
    out.offsets[i] = -kLoad(block + kBytes);
    unpack_codes(block + 2 * kBytes, group, &out.codes[i * group]);
  }
}

// The scales of 32 weights, and then their stream.
template <auto kScale, int kScales>
void unpack_mlx_fp4(std::span<const std::byte> blocks, LoweredRows& out) {
  for (size_t i = 0; i < out.codes.size() / 32; ++i) {
    const std::byte* block = &blocks[i * (kScales + 16)];
    for (int j = 0; j < kScales; ++j) out.scales[kScales * i + j] = kScale(static_cast<uint8_t>(block[j])) / 2;
    unpack_stream<4>(block + kScales, 32, &out.codes[32 * i]);
  }
}

std::string affine_name(int64_t bits, int64_t group, const StorageType& floats) {
  return formatted("A{}_{}_{}", bits, group, floats.name);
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
constexpr std::array<int8_t, 16> kFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
constexpr Codec kMxfp4Codec{.bits = 4, .scale_format = ScaleFormat::kBF16, .table = &kFp4Levels};
constexpr Codec kNvfp4Codec{.bits = 4, .group = 16, .scale_group = 16, .table = &kFp4Levels};
constexpr Codec kTernaryCodec{.bits = 2, .group = 256, .scale_group = 256, .table = &kTernaryLevels};
constexpr std::array kOtherTypes = {
    block_type<unpack_q4_1, 20>("Q4_1", {.bits = 4, .has_offset = true}),
    block_type<unpack_q5_1, 24>("Q5_1", {.bits = 5, .has_offset = true}),
    block_type<unpack_q2_k, 84>("Q2_K", {.bits = 2, .group = 16, .scale_group = 256, .has_offset = true}),
    block_type<unpack_q3_k, 110>("Q3_K", {.bits = 3, .zero_point = 4, .group = 16, .scale_group = 256}),
    block_type<unpack_q4_0, 18>("IQ4_NL", {.bits = 4, .table = &kIq4Levels}),
    block_type<unpack_iq4_xs, 136>("IQ4_XS", {.bits = 4, .scale_group = 256, .table = &kIq4Levels}),
    block_type<unpack_mxfp4, 17>("MXFP4", kMxfp4Codec),
    StorageType{"NVFP4", 64, 36, kNvfp4Codec, unpack_nvfp4},
    codebook_type<unpack_iq1_s, 50>("IQ1_S", 3, 32, kIq1Levels),
    codebook_type<unpack_iq1_m, 56>("IQ1_M", 3, 16, kIq1Levels),
    codebook_type<unpack_iq2_xxs, 66>("IQ2_XXS", 3, 32, kIq2Levels),
    codebook_type<unpack_iq2_xs, 74>("IQ2_XS", 3, 16, kIq2Levels),
    codebook_type<unpack_iq2_s, 82>("IQ2_S", 3, 16, kIq2Levels),
    codebook_type<unpack_iq3_xxs, 98>("IQ3_XXS", 4, 32, kIq3XxsLevels),
    codebook_type<unpack_iq3_s, 110>("IQ3_S", 4, 32, kIq3SLevels),
    block_type<unpack_tq1_0, 54>("TQ1_0", kTernaryCodec),
    block_type<unpack_tq2_0, 66>("TQ2_0", kTernaryCodec),
    trellis_type<2>("TRELLIS2"),
    trellis_type<3>("TRELLIS3"),
    trellis_type<4>("TRELLIS4"),
};

constexpr StorageType kMlxMxfp4{"MLX_MXFP4", 32, 17, kMxfp4Codec, unpack_mlx_fp4<float_from_e8m0, 1>};
constexpr StorageType kMlxNvfp4{"MLX_NVFP4", 32, 18, kNvfp4Codec, unpack_mlx_fp4<float_from_e4m3, 2>};

const StorageType* affine_type(int64_t bits, int64_t group, const StorageType& floats) {
  static const auto kTypes = [] {
    constexpr std::tuple<const StorageType*, ScaleFormat, decltype(StorageType::unpack)> kFloats[] = {
        {&kF16, ScaleFormat::kF16, unpack_affine<load_f16, 2>},
        {&kBF16, ScaleFormat::kBF16, unpack_affine<load_bf16, 2>},
        {&kF32, ScaleFormat::kF32, unpack_affine<load<float>, 4>}};
    std::map<std::string, StorageType> types;
    for (const auto& [type, format, unpack] : kFloats) {
      for (const int width : {2, 3, 4, 5, 6, 8}) {
        for (const int size : {32, 64, 128}) {
          auto& [name, entry] = *types.try_emplace(affine_name(width, size, *type)).first;
          const Codec codec{width, 0, size, size, format, true};
          entry = {name, size, size * width / 8 + 2 * type->block_bytes, codec, unpack};
        }
      }
    }
    return types;
  }();
  const auto found = kTypes.find(affine_name(bits, group, floats));
  return found == kTypes.end() ? nullptr : &found->second;
}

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
