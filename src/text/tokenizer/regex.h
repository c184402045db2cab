// Regular expressions, as tokenizer.json writes them. Only regex.cpp knows which library runs them.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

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

}  // namespace ingot::tokenizer
