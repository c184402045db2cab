#include "text/utf8.h"

#include "base/error.h"

namespace ingot {
namespace {

// How many bytes at the front of `bytes` could begin one character, by table 3-7 of the Unicode standard.
size_t plausible_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (bytes.size() == 1) return 1;
  // These bounds rule out overlong forms, surrogates, and all past U+10FFFF.
  const int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const auto second = static_cast<unsigned char>(bytes[1]);
  if (second < lowest || second > highest) return 1;
  size_t length = 2;
  while (length < utf8_length(bytes[0]) && length < bytes.size() && is_utf8_continuation(bytes[length])) ++length;
  return length;
}

}  // namespace

void append_utf8(std::string& text, char32_t character) {
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  int rest = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80U >> rest | character >> (6 * rest));
  while (rest-- > 0) text += static_cast<char>(0x80 | (character >> (6 * rest) & 0x3F));
}

size_t valid_utf8_length(std::string_view bytes) {
  size_t offset = 0;
  while (offset < bytes.size()) {
    const size_t length = utf8_length(bytes[offset]);
    if (plausible_length(bytes.substr(offset)) != length) break;
    offset += length;
  }
  return offset;
}

void require_utf8(std::string_view bytes) {
  const size_t offset = valid_utf8_length(bytes);
  if (offset < bytes.size()) fail("invalid UTF-8 at offset {} (byte 0x{:02X})", offset, bytes[offset] & 0xFF);
}

std::string take_utf8(std::string& bytes) {
  std::string text;
  std::string_view rest = bytes;
  while (true) {
    const size_t valid = valid_utf8_length(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    if (rest.empty()) break;
    const size_t plausible = plausible_length(rest);
    if (plausible == rest.size()) break;
    text += kReplacementCharacter;
    rest.remove_prefix(plausible == 0 ? 1 : plausible);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

}  // namespace ingot
