// Packs weights in the layout that kernels/tiles.cuh describes and reads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quant/storage_type.h"

namespace ingot::cuda {

class TileFormat {
 public:
  // The types of kernels/codes.cuh.
  enum class Codes { kPlanes, kNibbles, kTableNibbles, kRings };

  TileFormat(const StorageType& type, int columns);

  // Absent for weights that are held as floats.
  const std::optional<Codec>& codec() const { return codec_; }
  Codes codes() const;
  int bits() const { return ring_bits_ > 0 ? ring_bits_ : codec_->bits; }  // that a code takes in a tile
  int parts() const { return parts_; }
  int chunk_columns() const { return chunk_columns_; }
  int chunk_bytes() const;
  int chunks(int columns) const;

  // Within a chunk of codes.
  int scales_at() const;
  int sub_scales_at() const;

  // The kernels' type for it: "Halves".
  std::string name() const;
  bool operator==(const TileFormat&) const = default;

 private:
  std::optional<Codec> codec_;
  int parts_;
  int ring_bits_;  // 0 but for a trellis
  int chunk_columns_;
};

// The kernels' type for a table: see kernels/levels.cuh.
std::string levels_name(const std::array<int8_t, 16>& table);

// Holds buffers, so that a thread can use one for many tiles.
class TilePacker {
 public:
  // `stored` is at most a tile's rows of `columns` weights. Fills `tile`, and each row's exponent.
  void pack(const StorageType& type, int columns, std::span<const std::byte> stored, std::span<std::byte> tile,
            int8_t* exponents);

 private:
  LoweredRows lowered_;
  std::vector<float> floats_;
};

}  // namespace ingot::cuda
