// A model's files, in any format, as a config and named tensors. Opening one reads only headers.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "checkpoint/tensor.h"

namespace ingot {

struct Checkpoint {
  enum class Format { kGguf, kSafetensors };
  enum class Parts { kAll, kNoWeights };

  std::filesystem::path path;  // the GGUF file, or the folder
  Format format = Format::kGguf;
  Json config;  // GGUF's metadata, vocabulary included, or config.json; empty if a folder without weights has none
  std::map<std::string, Tensor, std::less<>> tensors;

  // A file of a checkpoint folder, such as tokenizer.json, if it is there. A GGUF has none.
  std::optional<std::filesystem::path> find_file(std::string_view name) const;
  // The same, parsed: null if it is not there.
  Json read_json(std::string_view name) const;
};

Checkpoint open_checkpoint(const std::filesystem::path& path, Checkpoint::Parts parts = Checkpoint::Parts::kAll);

}  // namespace ingot
