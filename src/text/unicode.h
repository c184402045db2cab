// What needs Unicode's tables. All text here must be valid UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ingot {

enum class NormalForm { kNfc, kNfd, kNfkc, kNfkd };

std::string to_normal_form(std::string_view text, NormalForm form);

// Each character by itself: a final sigma is not treated apart.
std::string to_lowercase(std::string_view text);

// The White_Space property.
bool is_white_space(char32_t character);

// The bytes of white space at one end of `text`.
size_t leading_white_space(std::string_view text);
size_t trailing_white_space(std::string_view text);

// A letter, a mark, a decimal digit or a connector such as "_".
bool is_word_character(char32_t character);

// The bytes of the extended grapheme cluster that begins `text`.
size_t grapheme_length(std::string_view text);

}  // namespace ingot
