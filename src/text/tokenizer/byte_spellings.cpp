#include "text/tokenizer/byte_spellings.h"

#include <array>
#include <charconv>

#include "base/format.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

// A byte that is visible in Latin-1 stands for itself. The 68 others take the characters from U+0100 on, in order.
struct Alphabet {
  std::array<char32_t, 256> characters{};
  std::array<int, 256 + 68> bytes{};  // -1 for a character that is not used

  constexpr Alphabet() {
    bytes.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      characters[byte] = visible ? byte : spare++;
      bytes[characters[byte]] = byte;
    }
  }
};

constexpr Alphabet kAlphabet;

}  // namespace

std::string to_byte_level(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_utf8(spelling, kAlphabet.characters[byte & 0xFF]);
  return spelling;
}

std::optional<std::string> from_byte_level(std::string_view spelling) {
  std::string bytes;
  for (size_t offset = 0; offset < spelling.size();) {
    if (offset + utf8_length(spelling[offset]) > spelling.size()) return std::nullopt;
    const char32_t character = read_utf8(spelling, offset);
    if (character >= kAlphabet.bytes.size() || kAlphabet.bytes[character] < 0) return std::nullopt;
    bytes += static_cast<char>(kAlphabet.bytes[character]);
  }
  return bytes;
}

std::string to_byte_token(uint8_t byte) { return formatted("<0x{:02X}>", byte); }

std::optional<char> from_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace ingot::tokenizer
