// What text/unicode.h and Jinja look up: in utf8proc, or in a browser's own tables. Text must be valid UTF-8.
#pragma once

#include "text/unicode.h"

namespace ingot {

// Unicode's general categories, as finely as anything here tells them apart.
enum class Category : char {
  kUpper,
  kLower,
  kOtherLetter,
  kMark,
  kDigit,
  kLetterNumber,
  kConnector,
  kOtherVisible,
  kSeparator,
  kOther,  // controls, formats, private use and unassigned
};

Category category_of(char32_t character);

// Where the lower case is several characters, the first.
char32_t simple_lowercase(char32_t character);

// Its upper case or its title case, in full: "SS" or "Ss" for ß.
std::string raised(char32_t character, bool title);

void append_normal_form(std::string& out, std::string_view text, NormalForm form);

// As grapheme_length, which is quicker.
size_t first_grapheme_break(std::string_view text);

}  // namespace ingot
