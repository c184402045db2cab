// Remembers which tokens a model makes from their own spelling. Most words of prose take this short cut, and unlike a
// cache of words it has a fixed size and needs no lock.
#pragma once

#include <atomic>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace ingot::tokenizer {

class WholeWords {
 public:
  explicit WholeWords(const Vocabulary& vocabulary) : vocabulary_(vocabulary), known_(vocabulary.size()) {}

  // Appends the word's tokens. `encode()` does that the long way, and returns the first, or a negative number.
  template <typename Encode>
  void append(std::string_view word, std::vector<Token>& out, const Encode& encode) const {
    const std::optional<Token> whole = vocabulary_.find(word);
    if (whole && known_[*whole].load(std::memory_order_relaxed)) return out.push_back(*whole);
    if (encode() == whole) known_[*whole].store(true, std::memory_order_relaxed);
  }

 private:
  const Vocabulary& vocabulary_;
  mutable std::vector<std::atomic<bool>> known_;  // by token
};

}  // namespace ingot::tokenizer
