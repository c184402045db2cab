// What BPE and Unigram make of a character that their vocabulary lacks.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace ingot::tokenizer {

struct UnknownOptions {
  std::optional<Token> token;
  bool byte_fallback = false;  // byte tokens are tried first
  bool fuse = true;            // neighbours in a word share one unknown token
};

class UnknownText {
 public:
  UnknownText(const Vocabulary& vocabulary, UnknownOptions options);

  // Whether such characters give no token at all.
  bool is_dropped() const { return !options_.token && !options_.byte_fallback; }

  // The present word's tokens begin at `word_start` of `out`.
  void append(std::string_view character, size_t word_start, std::vector<Token>& out) const;

 private:
  UnknownOptions options_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace ingot::tokenizer
