// BERT's WordPiece model.
#include <algorithm>

#include "text/tokenizer/model.h"
#include "text/tokenizer/trie.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

class WordPiece final : public Model {
 public:
  WordPiece(const Vocabulary& vocabulary, const WordPieceOptions& options)
      : options_(options), starts_(vocabulary.size()) {
    const std::string& prefix = options.continuation_prefix;
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (!vocabulary.is_ordinary(token)) continue;
      const std::string_view spelling = vocabulary.spelling(token);
      starts_.set(spelling, token);
      if (spelling.starts_with(prefix)) continuations_.set(spelling.substr(prefix.size()), token);
    }
  }

  void encode(std::string_view word, std::vector<Token>& out) const override {
    const size_t word_start = out.size();
    const size_t characters = word.size() - std::ranges::count_if(word, is_utf8_continuation);
    if (characters <= options_.max_word_characters && divide(word, out)) return;
    out.resize(word_start);
    out.push_back(options_.unknown);
  }

 private:
  bool divide(std::string_view word, std::vector<Token>& out) const {
    for (const Trie* tokens = &starts_; !word.empty(); tokens = &continuations_) {
      const Trie::Prefix longest = tokens->longest_prefix(word);
      if (longest.length == 0) return false;
      out.push_back(longest.value);
      word.remove_prefix(longest.length);
    }
    return true;
  }

  WordPieceOptions options_;
  Trie starts_;
  Trie continuations_;
};

}  // namespace

std::unique_ptr<Model> make_model(const Vocabulary& vocabulary, const WordPieceOptions& options) {
  return std::make_unique<WordPiece>(vocabulary, options);
}

}  // namespace ingot::tokenizer
