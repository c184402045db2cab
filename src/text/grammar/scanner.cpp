#include "text/grammar/scanner.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/grammar/characters.h"
#include "text/utf8.h"

namespace ingot::grammar {

Scanner::Scanner(std::string_view source, std::string_view what) : source_(source), what_(what) {
  if (source.size() > kMaxSourceBytes) fail("the {} is larger than {}", what, formatted_bytes(kMaxSourceBytes));
  require_utf8(source);
}

bool Scanner::accept(std::string_view word) {
  if (!rest().starts_with(word)) return false;
  at_ += word.size();
  return true;
}

void Scanner::expect(std::string_view word) {
  if (!accept(word)) refuse(formatted("expected '{}'", word));
}

char32_t Scanner::character() {
  if (at_end()) refuse("it ends too soon");
  return read_utf8(source_, at_);
}

char32_t Scanner::hexadecimal(size_t digits) {
  const std::string_view text = rest().substr(0, digits);
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (error != std::errc() || end != text.data() + digits || value > CharacterSet::kLast) {
    refuse("expected a character's number in hexadecimal");
  }
  at_ += digits;
  return value;
}

std::optional<int> Scanner::count() {
  while (accept(" ")) continue;
  if (!next_is_one_of("0123456789")) return std::nullopt;
  int value = 0;
  const auto [end, error] = std::from_chars(rest().data(), rest().data() + rest().size(), value);
  if (error != std::errc()) refuse("this count is too large");
  at_ = end - source_.data();
  return value;
}

std::optional<std::pair<int, int>> Scanner::quantifier() {
  if (accept("*")) return std::pair(0, kUnbounded);
  if (accept("+")) return std::pair(1, kUnbounded);
  if (accept("?")) return std::pair(0, 1);
  const size_t start = at_;
  if (const std::optional<int> least = accept("{") ? count() : std::nullopt) {
    const int most = accept(",") ? count().value_or(kUnbounded) : *least;
    if (most < *least) refuse("these counts are out of order");
    if (accept("}")) return std::pair(*least, most);
  }
  at_ = start;
  return std::nullopt;
}

void Scanner::enter_group() {
  if (++depth_ > kMaxGroupDepth) refuse(formatted("groups are nested more than {} deep", kMaxGroupDepth));
}

void Scanner::leave_group() {
  expect(")");
  --depth_;
}

void Scanner::refuse(std::string_view problem) const {
  const std::string_view before = source_.substr(0, at_);
  const size_t line_start = before.rfind('\n') + 1;
  fail("the {}, at line {} column {}: {}", what_, std::ranges::count(before, '\n') + 1, at_ - line_start + 1, problem);
}

}  // namespace ingot::grammar
