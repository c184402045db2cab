#include "model/language/lexer.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"

namespace ingot::language {
namespace {

constexpr auto kKeywords = std::to_array<std::string_view>(
    {"and", "def", "elif", "else", "false", "for", "if", "in", "match", "none", "not", "or", "return", "true", "use"});
constexpr auto kPairs = std::to_array<std::string_view>({"**", "//", "??", "==", "!=", "<=", ">=", "+=", "-=", "*="});
constexpr std::string_view kSingles = "+-*/%<>=()[]{},:.";

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }
bool is_name_part(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

class Lexer {
 public:
  explicit Lexer(std::string_view file) : file_(file) {}

  std::vector<Word> read(std::string_view text) {
    while (!text.empty()) {
      ++line_;
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(text.size(), line.size() + 1));
      read_line(line);
    }
    if (!open_brackets_.empty()) fail("{}:{}: this bracket is never closed", file_, open_brackets_.back());
    indent_to("");
    add(Word::Kind::kEnd, "the end of the file");
    return std::move(words_);
  }

 private:
  void read_line(std::string_view rest) {
    const size_t start = rest.find_first_not_of(" \t\r");
    if (start == std::string_view::npos || rest[start] == '#') return;
    if (open_brackets_.empty()) indent_to(rest.substr(0, start));
    while (!rest.empty() && rest[0] != '#') rest.remove_prefix(read_word(rest));
    if (open_brackets_.empty()) add(Word::Kind::kNewline, "the end of the line");
  }

  void indent_to(std::string_view margin) {
    if (margin != margins_.back() && margin.starts_with(margins_.back())) {
      margins_.push_back(margin);
      add(Word::Kind::kIndent, "an indented line");
    }
    while (margin != margins_.back()) {
      if (margins_.size() == 1) fail("{}:{}: this indentation matches no line above it", file_, line_);
      margins_.pop_back();
      add(Word::Kind::kDedent, "the end of the block");
    }
  }

  // Returns how much of `rest` it took.
  size_t read_word(std::string_view rest) {
    const char first = rest[0];
    if (first == ' ' || first == '\t' || first == '\r') return 1;
    if (first == '"' || first == '\'') {
      const size_t end = rest.find(first, 1);
      if (end == std::string_view::npos) fail("{}:{}: this string is never closed", file_, line_);
      return add(Word::Kind::kString, rest.substr(1, end - 1)) + 2;
    }
    if (is_digit(first)) return add(Word::Kind::kNumber, rest.substr(0, number_length(rest)));
    if (is_name_part(first)) {
      const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, is_name_part));
      return add(std::ranges::count(kKeywords, name) > 0 ? Word::Kind::kSymbol : Word::Kind::kName, name);
    }
    if (std::ranges::count(kPairs, rest.substr(0, 2)) > 0) return add(Word::Kind::kSymbol, rest.substr(0, 2));
    if (kSingles.find(first) == std::string_view::npos) {
      fail("{}:{}: unexpected character at '{}'", file_, line_, rest.substr(0, rest.find(' ')));
    }
    if (first == '(' || first == '[' || first == '{') open_brackets_.push_back(line_);
    if ((first == ')' || first == ']' || first == '}') && !open_brackets_.empty()) open_brackets_.pop_back();
    return add(Word::Kind::kSymbol, rest.substr(0, 1));
  }

  static size_t number_length(std::string_view rest) {
    size_t end = 1;
    const auto is_exponent_sign = [&] { return rest[end - 1] == 'e' && (rest[end] == '-' || rest[end] == '+'); };
    while (end < rest.size() && (is_name_part(rest[end]) || rest[end] == '.' || is_exponent_sign())) ++end;
    return end;
  }

  size_t add(Word::Kind kind, std::string_view text) {
    words_.push_back({kind, std::string(text), line_});
    return text.size();
  }

  std::string_view file_;
  int line_ = 0;
  std::vector<std::string_view> margins_ = {""};
  std::vector<int> open_brackets_;  // their lines
  std::vector<Word> words_;
};

}  // namespace

std::vector<Word> read_words(std::string_view text, std::string_view file) { return Lexer(file).read(text); }

}  // namespace ingot::language
