// Reading, writing and checking UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ingot {

constexpr bool is_utf8_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// The bytes of the character that `lead` begins.
constexpr size_t utf8_length(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return byte < 0xC0 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

// The character at `offset` of valid text. Moves `offset` past it.
constexpr char32_t read_utf8(std::string_view text, size_t& offset) {
  const size_t length = utf8_length(text[offset]);
  char32_t character = static_cast<unsigned char>(text[offset++]);
  if (length > 1) character &= 0x7FU >> length;
  for (size_t i = 1; i < length; ++i) character = character << 6 | (text[offset++] & 0x3F);
  return character;
}

// The character that ends at `offset` of valid text. Moves `offset` to its start.
constexpr char32_t read_utf8_backwards(std::string_view text, size_t& offset) {
  while (is_utf8_continuation(text[--offset])) continue;
  size_t start = offset;
  return read_utf8(text, start);
}

void append_utf8(std::string& text, char32_t character);

// The length of the longest prefix that is whole, valid characters.
size_t valid_utf8_length(std::string_view bytes);

// Throws an error that names the offset of the first bad byte.
void require_utf8(std::string_view bytes);

// Removes and returns all of `bytes` but a last character that more bytes could complete. Each bad sequence becomes one
// U+FFFD, as in Python and in browsers.
std::string take_utf8(std::string& bytes);

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

}  // namespace ingot
