// A GGUF holds no pre-tokenizer, only the name of one, in tokenizer.ggml.pre. These are what the names stand for.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace ingot::tokenizer {

struct GgufFamily {
  std::vector<std::string_view> names;
  std::vector<std::string_view> patterns;  // each in turn isolates its matches
  bool nfc = false;
  bool whole_words = false;  // see BpeOptions
  bool adds_bos = false;     // unless the file says otherwise
  bool roberta_layout = false;
};

std::span<const GgufFamily> gguf_families();

// An unknown name is an error.
const GgufFamily& gguf_family(std::string_view name);

}  // namespace ingot::tokenizer
