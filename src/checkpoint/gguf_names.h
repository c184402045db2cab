// What GGUF's numbers and file names mean.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "checkpoint/stored_tensors.h"

namespace ingot {

// Nothing for an id that GGML has not given out, or has withdrawn.
std::optional<FileType> ggml_type(uint32_t id);
std::optional<uint32_t> ggml_type_id(std::string_view name);

enum class GgufValue : uint32_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kFloat,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kDouble
};

// "model-00002-of-00003.gguf"
struct ShardName {
  std::string prefix;
  int count = 0;

  // Nothing for a name of another form.
  static std::optional<ShardName> parse(std::string_view name);
  std::string of_shard(int index) const;  // from 0
};

// The same name for every shard of a model: that of the first.
std::string first_shard_name(std::string_view name);

// A GGUF that holds a model's vision tower has "mmproj" in its name.
bool is_projector(std::string_view name);
// The one of `names` that is for this model: it names no other, and has the most of the model's name, at 16 bits if it
// can.
std::optional<std::string> projector_for(std::string_view model, std::span<const std::string> names);

}  // namespace ingot
