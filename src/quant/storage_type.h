// The types in which files store weights. A row is a whole number of blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "quant/codec.h"

namespace ingot {

// Each type is one constant, so types compare by address.
struct StorageType {
  std::string_view name;  // "Q4_K"
  int block_values = 1;
  int block_bytes = 4;
  std::optional<Codec> codec;  // absent for the types that only decode to floats
  // A type has one of these, which `lower` and `decode` call: the first if it has a codec.
  void (*unpack)(std::span<const std::byte> blocks, LoweredRows& out) = nullptr;
  void (*widen)(std::span<const std::byte> blocks, std::span<float> out) = nullptr;

  int64_t bytes(int64_t values) const { return values / block_values * block_bytes; }
};

extern const StorageType kF32, kF16, kBF16, kQ8_0, kQ4_0, kQ5_0, kQ4_K, kQ5_K, kQ6_K;

std::span<const StorageType* const> storage_types();

// The type of that name, or nullptr.
const StorageType* find_storage_type(std::string_view name);

// Lowers whole blocks of a type that has a codec. `out` is resized, and is meant to be used again.
void lower(const StorageType& type, std::span<const std::byte> blocks, LoweredRows& out);

// The exact values of whole blocks of any type.
void decode(const StorageType& type, std::span<const std::byte> blocks, std::span<float> out);

}  // namespace ingot
