// Regular expressions, as tokenizer.json writes them. PCRE2 runs them, or a browser's own engine.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "base/format.h"
#include "text/utf8.h"

namespace ingot::tokenizer {

// Copies share the compiled code, which many threads may run at once.
class Regex {
 public:
  using OnMatch = std::function<void(size_t begin, size_t end)>;

  // `pattern` is in Oniguruma's dialect.
  explicit Regex(std::string_view pattern);
  static Regex literal(std::string_view text);

  // From left to right, never overlapping. `text` must be valid UTF-8.
  void for_each_match(std::string_view text, const OnMatch& on_match) const;

 private:
  struct Compiled;

  std::shared_ptr<const Compiled> compiled_;
};

inline Regex Regex::literal(std::string_view text) {
  require_utf8(text);
  std::string pattern;
  for (size_t offset = 0; offset < text.size();) pattern += formatted("\\x{{{:X}}}", uint32_t{read_utf8(text, offset)});
  return Regex(pattern);
}

}  // namespace ingot::tokenizer
