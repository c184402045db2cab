#include "text/unicode.h"

#include <algorithm>

#include "text/unicode_tables.h"
#include "text/utf8.h"

namespace ingot {
namespace {

bool is_ascii(char byte) { return (byte & 0x80) == 0; }

}  // namespace

std::string to_normal_form(std::string_view text, NormalForm form) {
  // ASCII is in every form and never joins what precedes it, so only other runs, with the character before, need work.
  std::string out;
  out.reserve(text.size());
  for (auto done = text.begin(); done != text.end();) {
    auto run = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(run, text.end(), is_ascii);
    if (run != done) --run;
    out.append(done, run);
    append_normal_form(out, {run, end}, form);
    done = end;
  }
  return out;
}

std::string to_lowercase(std::string_view text) {
  constexpr char32_t kCapitalIWithDot = 0x130;  // the one character whose lower case is two
  std::string out;
  out.reserve(text.size());
  for (size_t offset = 0; offset < text.size();) {
    const char32_t character = read_utf8(text, offset);
    append_utf8(out, simple_lowercase(character));
    if (character == kCapitalIWithDot) append_utf8(out, 0x307);
  }
  return out;
}

bool is_white_space(char32_t character) {
  return (character >= '\t' && character <= '\r') || character == 0x85 ||
         category_of(character) == Category::kSeparator;
}

size_t leading_white_space(std::string_view text) {
  size_t length = 0;
  for (size_t next = 0; next < text.size() && is_white_space(read_utf8(text, next));) length = next;
  return length;
}

size_t trailing_white_space(std::string_view text) {
  size_t start = text.size();
  for (size_t next = start; next > 0 && is_white_space(read_utf8_backwards(text, next));) start = next;
  return text.size() - start;
}

bool is_word_character(char32_t character) { return category_of(character) <= Category::kConnector; }

size_t grapheme_length(std::string_view text) {
  // CR LF is the only grapheme that starts with two ASCII characters.
  if (text.size() > 1 && ((text[0] | text[1]) & 0x80) == 0) return text.starts_with("\r\n") ? 2 : 1;
  return first_grapheme_break(text);
}

}  // namespace ingot
