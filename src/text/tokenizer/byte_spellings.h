// The two ways in which vocabularies spell raw bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::tokenizer {

// GPT-2's: each byte is one visible character, so that a space is "Ġ".
std::string to_byte_level(std::string_view bytes);
// Nothing if a character of `spelling` stands for no byte.
std::optional<std::string> from_byte_level(std::string_view spelling);

// SentencePiece's: a token "<0x0A>" for each byte, used for characters that the vocabulary lacks.
std::string to_byte_token(uint8_t byte);
std::optional<char> from_byte_token(std::string_view spelling);

}  // namespace ingot::tokenizer
