// The text that passes from one step of a tokenizer to the next.
#pragma once

#include <cstddef>
#include <string_view>

namespace ingot::tokenizer {

// SentencePiece's stand-in for a space, U+2581.
constexpr std::string_view kSpaceMark = "▁";

struct Fragment {
  std::string_view text;      // valid UTF-8
  bool starts_input = false;  // some tokenizers put a space there and nowhere else

  Fragment slice(size_t begin, size_t end) const {
    return {.text = text.substr(begin, end - begin), .starts_input = starts_input && begin == 0};
  }
};

}  // namespace ingot::tokenizer
