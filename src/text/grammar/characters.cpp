#include "text/grammar/characters.h"

#include <algorithm>

#include "base/json.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

const CharacterSet kEscaped = {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
const CharacterSet kSurrogates = {{0xD800, 0xDFFF}};
const CharacterSet kNotPlain = {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}, {0x7F, 0x7F}, {0x2028, 0x2029}, {0xD800, 0xDFFF}};

std::string utf8(char32_t character) {
  std::string bytes;
  append_utf8(bytes, character);
  return bytes;
}

// Splits the range until its ends have one length, and each byte can vary on its own.
void add_utf8_range(char32_t first, char32_t last, std::vector<FormPointer>& options) {
  const auto split_after = [&](char32_t middle) {
    add_utf8_range(first, middle, options);
    add_utf8_range(middle + 1, last, options);
  };
  for (const char32_t longest : {0x7F, 0x7FF, 0xFFFF}) {
    if (first <= longest && longest < last) return split_after(longest);
  }
  const std::string low = utf8(first), high = utf8(last);
  for (size_t tail = 1; tail < low.size(); ++tail) {
    const char32_t mask = (1U << (6 * tail)) - 1;
    if ((first & ~mask) == (last & ~mask)) break;
    if ((first & mask) != 0) return split_after(first | mask);
    if ((last & mask) != mask) return split_after((last & ~mask) - 1);
  }
  std::vector<FormPointer> bytes(low.size());
  for (size_t i = 0; i < low.size(); ++i) bytes[i] = byte_range(low[i] & 0xFF, high[i] & 0xFF);
  options.push_back(sequence(std::move(bytes)));
}

}  // namespace

CharacterSet CharacterSet::complement() const {
  std::vector<Range> sorted = ranges_;
  std::ranges::sort(sorted);
  CharacterSet others;
  char32_t next = 0;
  for (const auto& [first, last] : sorted) {
    if (first > next) others.add(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLast) others.add(next, kLast);
  return others;
}

CharacterSet CharacterSet::without(const CharacterSet& other) const {
  CharacterSet excluded = complement();
  excluded.add(other);
  return excluded.complement();
}

bool CharacterSet::contains(char32_t character) const {
  return std::ranges::any_of(ranges_,
                             [&](const Range& range) { return range.first <= character && character <= range.second; });
}

FormPointer CharacterSet::form(Spelling spelling) const {
  const bool in_json = spelling == Spelling::kJsonString;
  const CharacterSet direct = without(kSurrogates).without(in_json ? kEscaped : CharacterSet{});
  std::vector<FormPointer> options;
  for (const auto& [first, last] : direct.ranges_) add_utf8_range(first, last, options);
  for (char32_t character = 0; in_json && character <= '\\'; ++character) {
    if (!kEscaped.contains(character) || !contains(character)) continue;
    const std::string quoted = json_text(utf8(character));
    options.push_back(text(quoted.substr(1, quoted.size() - 2)));
  }
  Form form = *choice(std::move(options));
  form.any_plain_character = complement().without(kNotPlain).ranges_.empty();
  return std::make_shared<const Form>(std::move(form));
}

bool is_plain(char32_t character) { return !kNotPlain.contains(character); }

}  // namespace ingot::grammar
