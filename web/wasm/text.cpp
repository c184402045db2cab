// Regular expressions and Unicode's tables, from the browser. See web/module/text.js.
#include <cstring>

#include "host.h"
#include "text/tokenizer/regex.h"
#include "text/unicode_tables.h"
#include "text/utf8.h"

extern "C" {
int32_t host_compile_regex(const char* pattern, size_t size);
int32_t host_match_regex(int32_t regex, const char* text, size_t size);
int32_t host_category(char32_t character);
int32_t host_lowercase(char32_t character);
int32_t host_raised(char32_t character, bool title);
int32_t host_normal_form(const char* text, size_t size, ingot::NormalForm form);
int32_t host_grapheme(const char* text, size_t size);
}

namespace ingot {

struct tokenizer::Regex::Compiled {
  int32_t number;
};

tokenizer::Regex::Regex(std::string_view pattern)
    : compiled_(std::make_shared<Compiled>(
          web::checked(host_compile_regex(pattern.data(), pattern.size()), Error::Kind::kBadInput))) {}

void tokenizer::Regex::for_each_match(std::string_view text, const OnMatch& on_match) const {
  const std::string answer =
      web::answer_to(host_match_regex(compiled_->number, text.data(), text.size()), Error::Kind::kBadInput);
  std::array<uint32_t, 2> bounds{};
  for (size_t at = 0; at < answer.size(); at += sizeof bounds) {
    std::memcpy(bounds.data(), &answer[at], sizeof bounds);
    on_match(bounds[0], bounds[1]);
  }
}

Category category_of(char32_t character) {
  static std::array<std::optional<Category>, 0x10000> known;
  const auto look_up = [&] { return static_cast<Category>(web::checked(host_category(character))); };
  if (character >= known.size()) return character > 0x10FFFF ? Category::kOther : look_up();
  if (!known[character]) known[character] = look_up();
  return *known[character];
}

char32_t simple_lowercase(char32_t character) { return web::checked(host_lowercase(character)); }

std::string raised(char32_t character, bool title) { return web::answer_to(host_raised(character, title)); }

void append_normal_form(std::string& out, std::string_view text, NormalForm form) {
  out += web::answer_to(host_normal_form(text.data(), text.size(), form));
}

// A break depends on no more than the next character, so it is sought in ever longer beginnings of the text.
size_t first_grapheme_break(std::string_view text) {
  for (size_t most = 16;; most *= 2) {
    const std::string_view start = text.substr(0, valid_utf8_length(text.substr(0, most)));
    const size_t length = web::checked(host_grapheme(start.data(), start.size()));
    if (length < start.size() || most >= text.size()) return length;
  }
}

}  // namespace ingot
