// From a token's spelling to the bytes that it stands for.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace ingot::tokenizer {

// Every decoder in use comes down to these rules, which look at one token at a time. So text can be streamed, and a
// grammar can know what a token will add.
struct Decoding {
  bool byte_level = false;
  bool byte_tokens = false;
  bool spaces_between = false;                     // each token gains a space before it,
  std::optional<std::string> continuation_prefix;  // unless it has this prefix, which it loses
  std::vector<std::pair<std::string, std::string>> replacements;
  bool drops_first_space = false;  // encoding puts a space before the text

  std::string bytes_of(const Vocabulary& vocabulary, Token token) const;
};

Decoding sentencepiece_decoding(bool drops_first_space);
// `clean_up` closes the space before punctuation and English contractions.
Decoding word_piece_decoding(std::string continuation_prefix, bool clean_up);

}  // namespace ingot::tokenizer
