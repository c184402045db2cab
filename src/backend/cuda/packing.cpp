#include "backend/cuda/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backend/cuda/kernels/arguments.cuh"
#include "base/format.h"
#include "base/half.h"
#include "quant/trellis.h"

namespace ingot::cuda {
namespace {

constexpr int kCodeExponent = 24;  // a kernel reads a code as an f16 that is 2 ^ this smaller
constexpr int kLevelBias = 128;    // makes a table's levels, and sub-scales, unsigned

using enum TileFormat::Codes;

// See kernels/levels.cuh.
bool can_look_up(std::span<const int8_t> table, int bits) {
  const auto rises = [](std::span<const int8_t> below, std::span<const int8_t> above) {
    return std::ranges::min(below) > -128 && std::ranges::max(below) <= 0 && std::ranges::min(above) >= 0;
  };
  return bits == 3 || (bits == 4 && (rises(table.first(8), table.last(8)) || rises(table.last(8), table.first(8))));
}

// Absent if tiles cannot hold it. A table of consecutive levels is only a zero point.
std::optional<Codec> tiled(Codec codec) {
  if (codec.table != nullptr) {
    const std::span levels = std::span(*codec.table).first(std::min(16, 1 << codec.bits));
    if (std::ranges::adjacent_find(levels, [](int level, int next) { return next != level + 1; }) == levels.end()) {
      codec.zero_point = -levels[0];
      codec.table = nullptr;
    }
  }
  const bool fits = std::has_single_bit(static_cast<unsigned>(codec.group)) && codec.scale_group <= 256 &&
                    std::has_single_bit(static_cast<unsigned>(codec.scale_group)) && codec.bits != 7 &&
                    codec.zero_point >= 0 && (codec.table == nullptr || can_look_up(*codec.table, codec.bits));
  return fits ? std::optional(codec) : std::nullopt;
}

int scale_bytes(const Codec& codec) { return codec.has_offset ? 8 : 4; }

template <typename T>
void put(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

void keep_largest(float& largest, float value) {
  if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
}

// What to take out of values so that the largest lies in [2^14, 2^15). With `extra` added, it must fit a float.
int exponent_for(float largest, int extra) {
  return largest == 0 ? 0 : std::clamp(std::ilogb(largest) - 14, -126, 127 - extra);
}

// Row g + 8 * half of a tile.
struct TileRow {
  std::byte* tile;
  int g, half;
};

int pack_floats(const TileFormat& format, std::span<const float> weights, const TileRow& row) {
  float largest = 0;
  for (const float weight : weights) keep_largest(largest, weight);
  const int exponent = exponent_for(largest, 0), chunk_bytes = format.chunk_bytes();
  const float factor = std::ldexp(1.0F, -exponent);
  for (unsigned column = 0; column < weights.size(); ++column) {
    const unsigned step = column % kBlockColumns / 16, lane = row.g * 4 + column % 8 / 2;
    std::byte* own = row.tile + column / kBlockColumns * chunk_bytes + step * 512 + lane * 16;
    const unsigned last_pairs = column % 16 / 8, item = row.half * 2 + column % 2;
    if (format.parts() == 2) {
      put(own + last_pairs * 4 * 512 + item * 4, weights[column] * factor);
    } else {
      put(own + last_pairs * 8 + item * 2, f16_from_float(weights[column] * factor));
    }
  }
  return exponent;
}

void add_bits(std::byte* word, uint32_t bits) {
  uint32_t old = 0;
  std::memcpy(&old, word, sizeof old);
  put(word, old | bits);
}

// Lane t's four codes of a step, kSpacing bits apart.
template <int kSpacing>
uint32_t quad_of(const uint8_t* codes, int step, int t) {
  const uint8_t* own = codes + step * 16 + 2 * t;
  return own[0] | own[8] << kSpacing | own[1] << 2 * kSpacing | uint32_t{own[9]} << 3 * kSpacing;
}

// Adds kWidth bits, from bit `place`, of a row's 64 codes to a block's plane.
template <int kWidth>
void pack_plane(const uint8_t* codes, int place, const TileRow& row, std::byte* plane) {
  constexpr int kLoadWords = std::min(4, kWidth);
  for (int step = 0; step < 4; ++step) {
    const int quad = 2 * step + row.half, word = quad / (8 / kWidth), shift = quad % (8 / kWidth) * kWidth;
    for (int t = 0; t < 4; ++t) {
      add_bits(plane + ((word / 4 * 32 + row.g * 4 + t) * kLoadWords + word % 4) * 4,
               (quad_of<8>(codes, step, t) >> place & ((1U << kWidth) - 1) * 0x01010101U) << shift);
    }
  }
}

void pack_planes(const uint8_t* codes, int bits, const TileRow& row, std::byte* block) {
  if ((bits & 8) != 0) pack_plane<8>(codes, 0, row, block);
  if ((bits & 4) != 0) pack_plane<4>(codes, 0, row, block);
  if ((bits & 2) != 0) pack_plane<2>(codes, bits & 4, row, block + 128 * (bits & 4));
  if ((bits & 1) != 0) pack_plane<1>(codes, bits - 1, row, block + 128 * (bits - 1));
}

template <bool kTable>
void pack_nibbles(const uint8_t* codes, int bits, const TileRow& row, std::byte* block) {
  for (int t = 0; t < 4; ++t) {
    const int lane = row.g * 4 + t;
    const auto nibbles = [&](int step) {
      return kTable ? quad_of<4>(codes, step, t) << 16 * row.half : quad_of<8>(codes, step, t) << 4 * row.half;
    };
    if (bits == 4) {
      for (int step = 0; step < 4; ++step) add_bits(block + (lane * 4 + step) * 4, nibbles(step));
      continue;
    }
    for (int step = 0; step < 3; ++step) {
      add_bits(block + (step < 2 ? lane * 2 + step : 64 + lane) * 4,
               nibbles(step) | (nibbles(3) << (3 - step) & 0x88888888));
    }
  }
}

// A stored block is a byte of scale, and then the ring.
void pack_ring(const std::byte* stored, int bits, const TileRow& row, std::byte* block) {
  for (int i = 0; i < bits; ++i) {
    const int at = row.half * bits + i;
    std::memcpy(block + (at / 2 * 8 + row.g) * 16 + at % 2 * 8, stored + 1 + 8 * i, 8);
  }
}

void pack_codes(const TileFormat& format, std::span<const std::byte> stored, std::vector<uint8_t>& codes,
                const TileRow& row) {
  static_assert(trellis::kBlockValues == kBlockColumns);
  const int bits = format.bits(), chunk_blocks = format.chunk_columns() / kBlockColumns;
  const int chunk_bytes = format.chunk_bytes();
  const TileFormat::Codes layout = format.codes();
  codes.resize(round_up(codes.size(), kBlockColumns));
  for (int index = 0; index < codes.size() / kBlockColumns; ++index) {
    const uint8_t* own = &codes[index * kBlockColumns];
    std::byte* block = row.tile + index / chunk_blocks * chunk_bytes + index % chunk_blocks * 128 * bits;
    switch (layout) {
      case kPlanes: pack_planes(own, bits, row, block); break;
      case kNibbles: pack_nibbles<false>(own, bits, row, block); break;
      case kTableNibbles: pack_nibbles<true>(own, bits, row, block); break;
      case kRings: pack_ring(&stored[index * (1 + 8 * bits)], bits, row, block); break;
    }
  }
}

// Calls visit(group, entry) with the row's entry for each of `count` groups of `columns`.
template <typename Visit>
void each_entry(const TileFormat& format, const TileRow& row, int at, int columns, int entry_bytes, int count,
                Visit visit) {
  const int per_chunk = format.chunk_columns() / columns, per_block = std::max(1, kBlockColumns / columns);
  const int chunk_bytes = format.chunk_bytes();
  std::byte* chunk = row.tile + at;
  for (int group = 0; group < count; chunk += chunk_bytes) {
    for (int first = 0; first < per_chunk; first += per_block) {
      for (int i = 0; i < per_block && group < count; ++i)
        visit(group++, chunk + (first * 8 + row.g * per_block + i) * entry_bytes);
    }
  }
}

int pack_scales(const TileFormat& format, const LoweredRows& lowered, const TileRow& row) {
  const Codec& codec = *format.codec();
  const int sub_groups = codec.scale_group / codec.group;
  const int gain_bits = format.codes() == kNibbles ? 4 * row.half : 0;  // see gain, in kernels/codes.cuh
  const float offset_factor = std::ldexp(1.0F, gain_bits - (codec.has_sub_scales() ? 0 : 8));
  float largest = 0;
  for (size_t i = 0; i < lowered.scales.size(); ++i) {
    int sub_scale = 1;
    for (int j = 0; codec.has_sub_scales() && j < sub_groups; ++j) {
      sub_scale = std::max(sub_scale, std::abs(lowered.sub_scales[i * sub_groups + j]));
    }
    keep_largest(largest, lowered.scales[i] * sub_scale);
    if (codec.has_offset) keep_largest(largest, lowered.offsets[i] * offset_factor);
  }
  const int exponent = exponent_for(largest, kCodeExponent);
  const float factor = std::ldexp(1.0F, -exponent);
  each_entry(format, row, format.scales_at(), codec.scale_group, scale_bytes(codec), lowered.scales.size(),
             [&](int i, std::byte* entry) {
               put(entry + 2 * row.half, f16_from_float(lowered.scales[i] * factor));
               if (codec.has_offset)
                 put(entry + 4 + 2 * row.half, f16_from_float(-lowered.offsets[i] * offset_factor * factor));
             });
  if (codec.has_sub_scales()) {
    each_entry(format, row, format.sub_scales_at(), codec.group, scale_bytes(codec) / 2, lowered.sub_scales.size(),
               [&](int i, std::byte* entry) {
                 put<uint8_t>(entry + row.half, lowered.sub_scales[i] + kLevelBias);
                 if (codec.has_offset) put(entry + 2 + row.half, lowered.sub_offsets[i]);
               });
  }
  return exponent + kCodeExponent - gain_bits;
}

}  // namespace

TileFormat::TileFormat(const StorageType& type, int columns)
    : codec_(type.codec ? tiled(*type.codec) : std::nullopt),
      parts_(&type == &kF32 ? 2 : 1),
      ring_bits_(type.name.starts_with("TRELLIS") ? type.block_bytes * 8 / trellis::kBlockValues : 0),
      chunk_columns_(std::max(kBlockColumns, codec_ ? codec_->scale_group : 0)) {
  // Unpacking is all that limits a trellis, so the work between chunks counts.
  if (ring_bits_ > 0) chunk_columns_ = std::gcd(columns, 4 * kBlockColumns);
}

TileFormat::Codes TileFormat::codes() const {
  if (ring_bits_ > 0) return kRings;
  if (codec_->table != nullptr) return kTableNibbles;
  return bits() == 3 || bits() == 4 ? kNibbles : kPlanes;
}

int TileFormat::chunks(int columns) const { return ceil_div(columns, chunk_columns()); }
int TileFormat::scales_at() const { return chunk_columns() * kTileRows * bits() / 8; }
int TileFormat::sub_scales_at() const {
  return scales_at() + chunk_columns() / codec_->scale_group * 8 * scale_bytes(*codec_);
}

int TileFormat::chunk_bytes() const {
  if (!codec_) return parts_ * kTileRows * kBlockColumns * 2;
  return sub_scales_at() + (codec_->has_sub_scales() ? chunk_columns() / codec_->group * 4 * scale_bytes(*codec_) : 0);
}

std::string TileFormat::name() const {
  if (!codec_) return parts_ == 2 ? "Floats" : "Halves";
  std::string layout = formatted("{}<{}>", codes() == kNibbles ? "Nibbles" : "Planes", bits());
  if (codes() == kTableNibbles) layout = formatted("TableNibbles<{}, {}>", bits(), levels_name(*codec_->table));
  if (codes() == kRings) layout = formatted("Rings<{}, {}, {}>", bits(), trellis::kMultiplier, trellis::kIncrement);
  return formatted("Coded<{}, {}, {}, {}, {}, {}>", layout, chunk_columns_,
                   codes() == kTableNibbles ? kLevelBias : codec_->zero_point, codec_->group, codec_->scale_group,
                   codec_->has_offset);
}

std::string levels_name(const std::array<int8_t, 16>& table) {
  const auto [a, b, c, d] = std::bit_cast<std::array<uint32_t, 4>>(table);
  return formatted("Levels<{:#x}, {:#x}, {:#x}, {:#x}>", a, b, c, d);
}

void TilePacker::pack(const StorageType& type, int columns, std::span<const std::byte> stored,
                      std::span<std::byte> tile, int8_t* exponents) {
  const TileFormat format(type, columns);
  const int64_t row_bytes = type.bytes(columns);
  std::ranges::fill(tile, std::byte{0});
  for (int index = 0; index < stored.size() / row_bytes; ++index) {
    const TileRow row{.tile = tile.data(), .g = index % 8, .half = index / 8};
    const std::span<const std::byte> blocks = stored.subspan(index * row_bytes, row_bytes);
    if (format.codec()) {
      lower(type, blocks, lowered_);
      pack_codes(format, blocks, lowered_.codes, row);
      exponents[index] = pack_scales(format, lowered_, row);
    } else {
      floats_.resize(columns);
      decode(type, blocks, floats_);
      exponents[index] = pack_floats(format, floats_, row);
    }
  }
}

}  // namespace ingot::cuda
