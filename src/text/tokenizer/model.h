// The algorithms that turn one word into tokens.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/unknown_text.h"
#include "text/tokenizer/vocabulary.h"

namespace ingot::tokenizer {

// A model makes only ordinary tokens, so no text, however it is normalised, reaches a control token through one.
class Model {
 public:
  virtual ~Model() = default;
  // Appends the tokens of a word that is not empty. Safe on many threads.
  virtual void encode(std::string_view word, std::vector<Token>& out) const = 0;
};

// Starts from characters, and joins the best pair of neighbours until none is left.
struct BpeOptions {
  struct Merge {
    Token left;
    Token right;
    Token result;
  };

  std::vector<Merge> merges;  // best first
  bool by_score = false;      // SentencePiece has no list: a pair joins if it spells a token, the highest score first
  bool whole_words = false;   // a word that spells a token is that token, whatever the merges say
  UnknownOptions unknown;
};

// Appends the merge of two spellings, and returns false if they or their sum are not in the vocabulary.
bool add_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right, BpeOptions& options);
// The same, from "left right".
bool add_merge(const Vocabulary& vocabulary, std::string_view pair, BpeOptions& options);

// Takes the division into tokens whose scores have the highest sum.
struct UnigramOptions {
  bool single_precision = false;  // SentencePiece rounds each running sum, which decides near ties
  UnknownOptions unknown;
};

// Takes the longest token again and again. A word that this does not use up is one unknown token.
struct WordPieceOptions {
  Token unknown = 0;
  std::string continuation_prefix = "##";
  size_t max_word_characters = 100;
};

using ModelOptions = std::variant<BpeOptions, UnigramOptions, WordPieceOptions>;

// The vocabulary must outlive the model.
std::unique_ptr<Model> make_model(const Vocabulary& vocabulary, BpeOptions options);
std::unique_ptr<Model> make_model(const Vocabulary& vocabulary, const UnigramOptions& options);
std::unique_ptr<Model> make_model(const Vocabulary& vocabulary, const WordPieceOptions& options);

}  // namespace ingot::tokenizer
