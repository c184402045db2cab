#include "text/tokenizer/unknown_text.h"

#include <algorithm>

#include "text/tokenizer/byte_spellings.h"

namespace ingot::tokenizer {

UnknownText::UnknownText(const Vocabulary& vocabulary, UnknownOptions options) : options_(options) {
  if (!options.byte_fallback) return;
  for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = vocabulary.find(to_byte_token(byte));
}

void UnknownText::append(std::string_view character, size_t word_start, std::vector<Token>& out) const {
  if (std::ranges::all_of(character, [&](char byte) { return byte_tokens_[byte & 0xFF].has_value(); })) {
    for (const char byte : character) out.push_back(*byte_tokens_[byte & 0xFF]);
  } else if (options_.token) {
    const bool fused = options_.fuse && out.size() > word_start && out.back() == *options_.token;
    if (!fused) out.push_back(*options_.token);
  }
}

}  // namespace ingot::tokenizer
