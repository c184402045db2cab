// Runs a description: added tokens are cut out, and the rest is normalised, split into words and given to the model.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/description.h"

namespace ingot::tokenizer {

class Pipeline {
 public:
  explicit Pipeline(Description description);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  const Description& description() const { return description_; }

  // The text's own tokens, with nothing around them.
  std::vector<Token> encode(std::string_view text, std::span<const MarkedText::Range> untrusted) const;

  // Empty for an id outside the vocabulary.
  std::string_view token_bytes(Token token) const;

 private:
  using IsTrusted = AddedTokenFinder::IsTrusted;

  void index_added_token(Token token, AddedToken options);
  void encode_raw(Fragment raw, const IsTrusted& is_trusted, std::vector<Token>& out) const;
  std::vector<size_t> normalized_ends_of_trusted_tokens(Fragment raw, const IsTrusted& is_trusted) const;
  void encode_words(Fragment fragment, size_t step, std::vector<Token>& out) const;

  Description description_;
  std::unique_ptr<Model> model_;
  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
  AddedTokenFinder normalized_control_tokens_;  // those of normalized_tokens_ that need trust, by their raw spelling
  std::string bytes_;                           // of every token, in order
  std::vector<size_t> byte_offsets_;            // where each token's bytes begin, and the last one's end
};

}  // namespace ingot::tokenizer
