// GGUF, versions 2 and 3.
#pragma once

#include "checkpoint/checkpoint.h"

namespace ingot {

constexpr int64_t kMaxGgufHeaderBytes = int64_t{1} << 29;
constexpr int64_t kMaxGgufArrayItems = int64_t{1} << 24;  // in all the arrays of one file

// `path` may be any shard of a split model.
Checkpoint open_gguf(const std::filesystem::path& path, Checkpoint::Parts parts);

// One item of metadata as a file holds it, which keeps the exact types that JSON would lose.
struct GgufEntry {
  std::string key;
  std::string value;  // the type's number, and then the value's bytes
};

std::vector<GgufEntry> read_gguf_entries(const std::filesystem::path& path);

}  // namespace ingot
