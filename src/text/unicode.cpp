#include "text/unicode.h"

#include <algorithm>
#include <array>
#include <vector>

#include <utf8proc.h>

#include "text/utf8.h"

namespace ingot {
namespace {

constexpr int kLongestDecomposition = 18;  // U+FDFA

bool is_ascii(char byte) { return (byte & 0x80) == 0; }

int combining_class(int32_t character) { return utf8proc_get_property(character)->combining_class; }

// utf8proc's own ordering swaps neighbours, which is quadratic in a long run of marks.
void order_marks(std::vector<int32_t>& characters) {
  const auto is_mark = [](int32_t character) { return combining_class(character) != 0; };
  for (auto run = characters.begin(); run != characters.end();) {
    run = std::find_if(run, characters.end(), is_mark);
    const auto end = std::find_if_not(run, characters.end(), is_mark);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end;
  }
}

void append_normal_form(std::string& out, std::string_view text, NormalForm form) {
  const bool composes = form == NormalForm::kNfc || form == NormalForm::kNfkc;
  const bool compatible = form == NormalForm::kNfkc || form == NormalForm::kNfkd;
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (compatible ? UTF8PROC_COMPAT : 0));
  std::vector<int32_t> characters;
  characters.reserve(text.size());
  for (size_t offset = 0; offset < text.size();) {
    std::array<int32_t, kLongestDecomposition> parts;
    const auto count = utf8proc_decompose_char(read_utf8(text, offset), parts.data(), parts.size(), options, nullptr);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  order_marks(characters);
  characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters), options));
  for (const int32_t character : characters) append_utf8(out, character);
}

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
    append_utf8(out, utf8proc_tolower(character));
    if (character == kCapitalIWithDot) append_utf8(out, 0x307);
  }
  return out;
}

bool is_white_space(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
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

bool is_word_character(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC;
}

size_t grapheme_length(std::string_view text) {
  // CR LF is the only grapheme that starts with two ASCII characters.
  if (text.size() > 1 && ((text[0] | text[1]) & 0x80) == 0) return text.starts_with("\r\n") ? 2 : 1;
  size_t length = 0;
  int32_t state = 0;
  for (char32_t previous = read_utf8(text, length); length < text.size();) {
    size_t next = length;
    const char32_t character = read_utf8(text, next);
    if (utf8proc_grapheme_break_stateful(previous, character, &state)) break;
    previous = character;
    length = next;
  }
  return length;
}

}  // namespace ingot
