#include "text/tokenizer/decoding.h"

#include "text/tokenizer/byte_spellings.h"
#include "text/tokenizer/normalizers.h"

namespace ingot::tokenizer {

std::string Decoding::bytes_of(const Vocabulary& vocabulary, Token token) const {
  if (vocabulary.kind(token) == TokenKind::kUnused) return {};
  const std::string_view spelling = vocabulary.spelling(token);
  if (const auto byte = byte_tokens ? from_byte_token(spelling) : std::nullopt) return {*byte};
  if (byte_level && vocabulary.kind(token) == TokenKind::kNormal) {
    if (std::optional<std::string> bytes = from_byte_level(spelling)) return *std::move(bytes);
  }
  std::string text(spelling);
  if (continuation_prefix && text.starts_with(*continuation_prefix)) {
    text.erase(0, continuation_prefix->size());
  } else if (spaces_between) {
    text.insert(0, " ");
  }
  for (const auto& [from, to] : replacements) text = replaced(text, from, to);
  return text;
}

Decoding sentencepiece_decoding(bool drops_first_space) {
  return {
      .byte_tokens = true, .replacements = {{std::string(kSpaceMark), " "}}, .drops_first_space = drops_first_space};
}

Decoding word_piece_decoding(std::string continuation_prefix, bool clean_up) {
  Decoding decoding{
      .spaces_between = true, .continuation_prefix = std::move(continuation_prefix), .drops_first_space = true};
  if (!clean_up) return decoding;
  for (const std::string ending : {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"}) {
    decoding.replacements.emplace_back(' ' + ending, ending);
  }
  return decoding;
}

}  // namespace ingot::tokenizer
