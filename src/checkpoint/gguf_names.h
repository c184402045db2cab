// What GGUF's numbers and file names mean.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/stored_tensors.h"

namespace ingot {

// Nothing for an id that GGML has not given out, or has withdrawn.
std::optional<FileType> ggml_type(uint32_t id);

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

}  // namespace ingot
