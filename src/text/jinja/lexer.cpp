#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

// Every line ending becomes a line feed, and a last one goes.
std::string with_plain_lines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool is_decimal(char c) { return c >= '0' && c <= '9'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source), counted_(source.begin()) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      read_text(next_tag(0));
      if (skip("{#")) {
        skip_comment();
      } else if (skip_word_tag("raw", /*trims=*/false)) {
        read_raw();
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Lexeme::Kind::kEnd, "the end of the template");
    return std::move(lexemes_);
  }

 private:
  int line() {
    if (rest_.begin() > counted_) line_ += std::count(std::exchange(counted_, rest_.begin()), rest_.begin(), '\n');
    return line_;
  }

  [[noreturn]] void refuse(std::string_view problem) { fail("line {}: {}", line(), problem); }

  void add(Lexeme::Kind kind, std::string_view spelling, Value value = {}) {
    lexemes_.push_back({.kind = kind, .line = line(), .spelling = std::string(spelling), .value = std::move(value)});
  }

  char peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_space() { rest_ = stripped(rest_, Ends::kLeft); }

  size_t next_tag(size_t from) const {
    size_t at = rest_.find('{', from);
    while (at != kNowhere && peek(at + 1) != '{' && peek(at + 1) != '%' && peek(at + 1) != '#')
      at = rest_.find('{', at + 1);
    return at;
  }

  // The text before the tag at `tag`, less the white space that the tag strips.
  void read_text(size_t tag) {
    const bool starts_line = rest_.data() == source_.data() || rest_.data()[-1] == '\n';
    std::string_view text = take(tag);
    if (peek(2) == '-') {
      text = stripped(text, Ends::kRight);
    } else if (!rest_.empty() && peek(2) != '+' && peek(1) != '{') {
      const size_t last_line = text.rfind('\n') + 1;
      const bool is_margin = (last_line > 0 || starts_line) && stripped(text.substr(last_line), Ends::kLeft).empty();
      if (is_margin) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Lexeme::Kind::kText, "plain text", std::string(text));
  }

  bool skip_close(const std::string& close, bool trims) {
    if (skip("-" + close)) {
      skip_space();
      return true;
    }
    if (trims && skip("+" + close)) return true;
    if (!skip(close)) return false;
    if (trims) skip("\n");
    return true;
  }

  void skip_sign() { take(peek() == '-' || peek() == '+' ? 1 : 0); }

  void skip_comment() {
    skip_sign();
    const size_t close = rest_.find("#}");
    if (close == kNowhere) refuse("a comment is not closed");
    take(close > 0 && (rest_[close - 1] == '-' || rest_[close - 1] == '+') ? close - 1 : close);
    skip_close("#}", /*trims=*/true);
  }

  // Passes `{% word %}`, or stays where it is.
  bool skip_word_tag(std::string_view word, bool trims) {
    const std::string_view start = rest_;
    if (!skip("{%")) return false;
    skip_sign();
    skip_space();
    const bool named = skip(word);
    skip_space();
    if (named && skip_close("%}", trims)) return true;
    rest_ = start;
    return false;
  }

  void read_raw() {
    const std::string_view start = rest_;
    for (size_t tag = 0; (tag = start.find("{%", tag)) != kNowhere; ++tag) {
      rest_ = start.substr(tag);
      if (!skip_word_tag("endraw", /*trims=*/true)) continue;
      const std::string_view after = std::exchange(rest_, start);
      read_text(tag);
      rest_ = after;
      return;
    }
    refuse("a raw block is not closed");
  }

  void read_tag() {
    const bool is_statement = peek(1) == '%';
    const std::string close = is_statement ? "%}" : "}}";
    add(Lexeme::Kind::kSymbol, take(2));
    skip_sign();
    open_braces_ = 0;
    for (skip_space(); open_braces_ > 0 || !skip_close(close, is_statement); skip_space()) {
      if (rest_.empty()) refuse("a tag is not closed with " + close);
      read_lexeme();
    }
    add(Lexeme::Kind::kSymbol, close);
  }

  void read_lexeme() {
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_decimal(peek())) return read_number();
    size_t size = 0;
    for (Character next;
         next = first_character(rest_.substr(size)), is_letter(next.code) || is_digit(next.code) || next.code == '_';) {
      size += next.bytes.size();
    }
    if (size > 0) return add(Lexeme::Kind::kName, take(size));
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (skip(symbol)) return add(Lexeme::Kind::kSymbol, symbol);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(peek()) == kNowhere) {
      refuse(formatted("unexpected character '{}'", first_character(rest_).bytes));
    }
    open_braces_ += peek() == '{' ? 1 : peek() == '}' ? -1 : 0;
    add(Lexeme::Kind::kSymbol, take(1));
  }

  template <typename Number, typename... Base>
  Number parse(std::string_view text, Base... base) {
    std::string digits(text);
    std::erase(digits, '_');
    Number number{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
    if (error != std::errc() || *end != '\0') refuse(formatted("cannot read the number {:.40}", text));
    return number;
  }

  void read_number() {
    const auto digits_end = [&](size_t from) {
      return std::min(rest_.size(), rest_.find_first_not_of("0123456789_", from));
    };
    if (const int base = skip("0x") ? 16 : skip("0o") ? 8 : skip("0b") ? 2 : 10; base != 10) {
      return add(Lexeme::Kind::kLiteral, "a number",
                 parse<uint64_t>(take(rest_.find_first_not_of("0123456789abcdefABCDEF_")), base));
    }
    const size_t whole = digits_end(0);
    size_t end = whole;
    if (rest_.data()[-1] != '.') {  // `rows.0.1` is two indexes
      if (peek(end) == '.' && is_decimal(peek(end + 1))) end = digits_end(end + 1);
      const size_t exponent = end + (peek(end + 1) == '+' || peek(end + 1) == '-' ? 2 : 1);
      if ((peek(end) == 'e' || peek(end) == 'E') && is_decimal(peek(exponent))) end = digits_end(exponent);
    }
    add(Lexeme::Kind::kLiteral, "a number",
        end == whole ? Value(parse<uint64_t>(take(end))) : Value(parse<double>(take(end))));
  }

  // What follows a backslash.
  std::string read_escape() {
    if (const size_t place = std::string_view("\\'\"abfnrtv").find(peek()); place != kNowhere) {
      take(1);
      return {"\\'\"\a\b\f\n\r\t\v"[place]};
    }
    if (skip("\n")) return "";
    if (peek() >= '0' && peek() <= '7') {
      return utf8(parse<uint32_t>(take(std::min<size_t>(3, rest_.substr(0, 3).find_first_not_of("01234567"))), 8));
    }
    if (peek() == 'N') refuse("\\N escapes are not supported");
    const int digits = skip("x") ? 2 : skip("u") ? 4 : skip("U") ? 8 : 0;
    if (digits == 0) return "\\";
    const auto code = parse<uint32_t>(take(digits), 16);
    if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) refuse(formatted("U+{:X} is not a character", code));
    return utf8(code);
  }

  void read_string() {
    line();
    const std::string_view quote = take(1);
    std::string text;
    while (!skip(quote)) {
      if (rest_.empty()) fail("line {}: a string is not closed", line_);
      text += skip("\\") ? read_escape() : std::string(take(1));
    }
    add(Lexeme::Kind::kLiteral, "a string", std::move(text));
  }

  std::string_view source_;
  std::string_view rest_;
  std::string_view::iterator counted_;  // line_ is the line of this byte
  int line_ = 1;
  int open_braces_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  const std::string text = with_plain_lines(source);
  return Lexer(text).run();
}

}  // namespace ingot::jinja
