// What reading a regular expression and reading GBNF have in common.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "text/grammar/form.h"

namespace ingot::grammar {

constexpr size_t kMaxSourceBytes = 1 << 20;
constexpr int kMaxGroupDepth = 100;

class Scanner {
 public:
  // `what` names the source in errors.
  Scanner(std::string_view source, std::string_view what);

  std::string_view rest() const { return source_.substr(at_); }
  bool at_end() const { return at_ == source_.size(); }
  bool next_is_one_of(std::string_view bytes) const {
    return !at_end() && bytes.find(rest()[0]) != std::string_view::npos;
  }
  bool accept(std::string_view word);
  void expect(std::string_view word);
  char32_t character();
  char32_t hexadecimal(size_t digits);
  // The least and most counts of *, +, ? or {m,n}, if one is next.
  std::optional<std::pair<int, int>> quantifier();

  void enter_group();
  void leave_group();
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  std::optional<int> count();

  std::string_view source_, what_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace ingot::grammar
