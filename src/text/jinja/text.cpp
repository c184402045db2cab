#include "text/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "text/jinja/budget.h"
#include "text/unicode_tables.h"
#include "text/utf8.h"

namespace ingot::jinja {
namespace {

bool is_cased(char32_t code) { return is_upper(code) || is_lower(code); }

void mark(MarkedText& out, size_t begin, size_t end) {
  if (begin == end) return;
  if (out.untrusted.empty() || out.untrusted.back().end != begin) {
    check_memory(out.untrusted.size(), 2 * sizeof(MarkedText::Range));
    out.untrusted.push_back({.begin = begin});
  }
  out.untrusted.back().end = end;
}

std::string lowered(char32_t code, bool ends_word) {
  if (code == U'İ') return "i\u0307";
  return code == U'Σ' && ends_word ? "ς" : utf8(simple_lowercase(code));
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  const std::string_view bytes = text.substr(0, utf8_length(text[0]));
  size_t offset = 0;
  return valid_utf8_length(bytes) > 0 ? Character{read_utf8(bytes, offset), bytes}
                                      : Character{0xFFFD, text.substr(0, 1)};
}

Character last_character(std::string_view text) {
  for (size_t size = std::min<size_t>(4, text.size()); size > 1; --size) {
    const Character character = first_character(text.substr(text.size() - size));
    if (character.bytes.size() == size) return character;
  }
  return text.empty() ? Character() : first_character(text.substr(text.size() - 1));
}

size_t count_characters(std::string_view text) {
  spend_steps(text.size() / 16);
  size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).bytes.size());
  return count;
}

size_t offset_of_character(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) offset += first_character(text.substr(offset)).bytes.size();
  spend_steps(offset / 16);
  return offset;
}

std::string utf8(char32_t code) {
  std::string text;
  if (code <= 0x10FFFF) append_utf8(text, code);
  return text;
}

bool is_space(char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }
bool is_letter(char32_t code) { return category_of(code) <= Category::kOtherLetter; }
bool is_digit(char32_t code) { return category_of(code) == Category::kDigit; }
bool is_upper(char32_t code) { return category_of(code) == Category::kUpper; }
bool is_lower(char32_t code) { return category_of(code) == Category::kLower; }
bool is_printable(char32_t code) { return code == ' ' || category_of(code) < Category::kSeparator; }

size_t find_text(std::string_view text, std::string_view part, size_t from) {
  if (from > text.size()) return kNowhere;
  if (part.empty()) return from;
  const auto* found =
      static_cast<const char*>(memmem(text.data() + from, text.size() - from, part.data(), part.size()));
  spend_on_bytes((found != nullptr ? found - text.data() : text.size()) - from + part.size());
  return found != nullptr ? found - text.data() : kNowhere;
}

size_t find_last_text(std::string_view text, std::string_view part) {
  for (size_t end = text.size() + 1; end-- > part.size();) {
    spend_on_bytes(part.size());
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return kNowhere;
}

std::string_view stripped(std::string_view text, Ends ends, std::optional<std::string_view> characters) {
  const auto goes = [&](Character character) {
    spend_steps(1);
    return characters ? find_text(*characters, character.bytes) != kNowhere : is_space(character.code);
  };
  while (ends != Ends::kRight && !text.empty() && goes(first_character(text))) {
    text.remove_prefix(first_character(text).bytes.size());
  }
  while (ends != Ends::kLeft && !text.empty() && goes(last_character(text))) {
    text.remove_suffix(last_character(text).bytes.size());
  }
  return text;
}

void append(MarkedText& out, std::string_view text, bool untrusted) {
  check_text_size(out.text.size() + text.size());
  spend_on_bytes(text.size());
  if (untrusted) mark(out, out.text.size(), out.text.size() + text.size());
  out.text += text;
}

void append(MarkedText& out, const MarkedText& source) { append_part(out, source, source.text); }

void append_part(MarkedText& out, const MarkedText& source, std::string_view part) {
  const size_t begin = part.data() - source.text.data();
  const size_t end = begin + part.size();
  const size_t start = out.text.size();
  append(out, part);
  const std::span<const MarkedText::Range> ranges = ranges_between(source.untrusted, begin, end);
  for (const MarkedText::Range& range : ranges) {
    mark(out, start + std::max(range.begin, begin) - begin, start + std::min(range.end, end) - begin);
  }
  spend_steps(ranges.size() / 4);
}

MarkedText part_of(const MarkedText& source, std::string_view part) {
  MarkedText out;
  append_part(out, source, part);
  return out;
}

void append_translated(MarkedText& out, const MarkedText& source, const Translation& translate) {
  spend_steps(source.text.size() / 4);
  auto range = source.untrusted.begin();
  for (size_t at = 0; at < source.text.size();) {
    const Character character = first_character(std::string_view(source.text).substr(at));
    while (range != source.untrusted.end() && range->end <= at) ++range;
    at += character.bytes.size();
    const size_t start = out.text.size();
    translate(character, out.text);
    check_text_size(out.text.size());
    if (range != source.untrusted.end() && range->begin < at) mark(out, start, out.text.size());
  }
}

MarkedText in_case(const MarkedText& source, Case wanted) {
  MarkedText out;
  std::optional<char32_t> previous;
  const auto raises = [&] {
    if (wanted == Case::kLower || wanted == Case::kUpper) return wanted == Case::kUpper;
    if (!previous || wanted == Case::kCapitalized) return !previous;
    if (wanted == Case::kTitle) return !is_cased(*previous);
    return is_space(*previous) || std::u32string_view(U"-({[<").find(*previous) != kNowhere;
  };
  append_translated(out, source, [&](Character character, std::string& text) {
    const std::string_view rest(character.bytes.data() + character.bytes.size(),
                                source.text.data() + source.text.size());
    if (character.code == 0xFFFD) {
      text += character.bytes;
    } else if (raises()) {
      text += raised(character.code, wanted == Case::kTitle || wanted == Case::kCapitalized);
    } else {
      text += lowered(character.code, previous && is_cased(*previous) && !is_cased(first_character(rest).code));
    }
    previous = character.code;
  });
  return out;
}

}  // namespace ingot::jinja
