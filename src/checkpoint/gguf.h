// GGUF, versions 2 and 3.
#pragma once

#include "checkpoint/checkpoint.h"

namespace ingot {

constexpr int64_t kMaxGgufHeaderBytes = int64_t{1} << 29;
constexpr int64_t kMaxGgufArrayItems = int64_t{1} << 24;  // in all the arrays of one file

// `path` may be any shard of a split model.
Checkpoint open_gguf(const std::filesystem::path& path, Checkpoint::Parts parts);

}  // namespace ingot
