// Writes a GGUF from start to end, in bounded memory, and hashes every part of it on the way.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "checkpoint/gguf.h"

namespace ingot {

// An unsigned number becomes a u32, a signed one an i32, and a fraction an f32. An array has its first item's type.
std::vector<GgufEntry> gguf_entries(const Json& metadata);

struct FilePart {
  std::string name;
  int64_t offset = 0, size = 0;
  std::string sha256;
};

// Between and after the parts there are only zeros.
struct WrittenGguf {
  std::vector<FilePart> header;  // the preamble, each key, and the table of tensors
  std::vector<FilePart> tensors;
  FilePart whole;
};

using ByteSink = std::function<void(std::span<const std::byte> bytes)>;

// Each tensor's rows are read on `threads`. `sink` is called in order, but on another thread.
WrittenGguf write_gguf(std::span<const GgufEntry> entries, std::span<const Tensor> tensors, const ByteSink& sink,
                       int threads, const OnProgress& on_progress);

}  // namespace ingot
