#include "text/unicode_tables.h"

#include <algorithm>
#include <array>
#include <vector>

#include <utf8proc.h>

#include "text/utf8.h"

namespace ingot {
namespace {

constexpr int kLongestDecomposition = 18;  // U+FDFA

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

}  // namespace

Category category_of(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  switch (category) {
    case UTF8PROC_CATEGORY_CN: return Category::kOther;
    case UTF8PROC_CATEGORY_LU: return Category::kUpper;
    case UTF8PROC_CATEGORY_LL: return Category::kLower;
    case UTF8PROC_CATEGORY_ND: return Category::kDigit;
    case UTF8PROC_CATEGORY_NL: return Category::kLetterNumber;
    case UTF8PROC_CATEGORY_PC: return Category::kConnector;
    default: break;
  }
  if (category <= UTF8PROC_CATEGORY_LO) return Category::kOtherLetter;
  if (category <= UTF8PROC_CATEGORY_ME) return Category::kMark;
  if (category < UTF8PROC_CATEGORY_ZS) return Category::kOtherVisible;
  return category <= UTF8PROC_CATEGORY_ZP ? Category::kSeparator : Category::kOther;
}

char32_t simple_lowercase(char32_t character) { return utf8proc_tolower(character); }

// Some letters, such as ß, have no capital of their own: theirs is that of the letters to which they fold.
std::string raised(char32_t character, bool title) {
  std::array<utf8proc_int32_t, 4> folded{};
  const bool is_lower = category_of(character) == Category::kLower;
  const auto count = is_lower ? utf8proc_decompose_char(character, folded.data(), 4, UTF8PROC_CASEFOLD, nullptr) : 1;
  const auto raise = title ? utf8proc_totitle : utf8proc_toupper;
  std::string text;
  if (count < 2) folded[0] = character;
  for (int i = 0; i < count; ++i) append_utf8(text, title && i > 0 ? folded[i] : raise(folded[i]));
  return text;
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

size_t first_grapheme_break(std::string_view text) {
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
