// Tokens that are found whole in the text before the model sees it.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/trie.h"

namespace ingot::tokenizer {

struct AddedToken {
  enum class Stage {
    kRaw,            // sought in the text as it came
    kNormalized,     // normalised, and sought in the normalised text
    kAlreadyNormal,  // sought as it is spelled in the normalised text, as SentencePiece does
  };

  Stage stage = Stage::kRaw;
  bool single_word = false;  // only where no word character touches it
  bool lstrip = false;       // it swallows the white space before it
  bool rstrip = false;       // and that after it
};

class AddedTokenFinder {
 public:
  // Whether these bytes of the text may become a token that needs trust.
  using IsTrusted = std::function<bool(size_t begin, size_t end)>;

  struct Match {
    Token token;
    size_t begin;  // of its spelling
    size_t end;
    size_t text_ends;  // the text before it, less what it swallows
    size_t text_resumes;
  };

  bool empty() const { return spellings_.empty(); }
  void add(std::string_view spelling, Token token, AddedToken options, bool needs_trust);

  // The leftmost and then longest token at or after `from`.
  std::optional<Match> find(std::string_view text, size_t from, const IsTrusted& is_trusted) const;

 private:
  struct Entry {
    Token token;
    AddedToken options;
    bool needs_trust;
  };

  Trie spellings_;
  std::vector<Entry> entries_;
};

}  // namespace ingot::tokenizer
