// Text to tokens and back, as a checkpoint's own tokenizer does it. docs/tokenizers.md lists what is understood.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/marked_text.h"

namespace ingot {

struct Checkpoint;
namespace tokenizer {
class Pipeline;
}

struct EncodeOptions {
  bool add_special = true;    // put around the text what the model expects there, such as BOS, or [CLS] and [SEP]
  bool parse_special = true;  // false treats all the text as untrusted
};

struct DecodeOptions {
  bool keep_control = false;    // spell out control tokens, which otherwise give nothing
  bool continues_text = false;  // the tokens follow a raw prompt, so a leading space is real and not SentencePiece's
};

struct EncodedPair {
  std::vector<Token> tokens;
  std::vector<int32_t> type_ids;  // one a token
};

// False for a checkpoint that holds only weights.
bool has_tokenizer(const Checkpoint& checkpoint);

// Copies are cheap and share their tables. Every method is safe on many threads.
class Tokenizer {
 public:
  explicit Tokenizer(const Checkpoint& checkpoint);

  // Text that is not UTF-8 is an error.
  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;
  // A chat prompt. A control token is recognised only where all its bytes are trusted, and nothing is added.
  std::vector<Token> encode(const MarkedText& prompt) const;
  // A query and a document, both untrusted, laid out as a reranker expects them.
  EncodedPair encode_pair(std::string_view first, std::string_view second) const;

  // Always UTF-8: bytes that form no character become U+FFFD.
  std::string decode(std::span<const Token> tokens, DecodeOptions options = {}) const;

  // A model's head may be padded past this. Such ids have no bytes, and are not control tokens.
  int size() const;
  // What a token adds to running text, which may be part of a character. A control token gives its spelling.
  std::string_view token_bytes(Token token) const;
  bool is_control(Token token) const;
  // The token that the vocabulary spells this way, such as "<|im_end|>".
  std::optional<Token> find(std::string_view spelling) const;

  // The tokens that a chat template knows as bos_token and eos_token.
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  // Every token that any of the checkpoint's files says ends an answer, in ascending order.
  std::span<const Token> end_tokens() const;

 private:
  friend class TextDecoder;

  std::shared_ptr<const tokenizer::Pipeline> pipeline_;
};

// Decodes a token at a time. Each chunk is UTF-8, and together the chunks equal Tokenizer::decode.
class TextDecoder {
 public:
  explicit TextDecoder(Tokenizer tokenizer, DecodeOptions options = {});

  // The text that this token completes, which may be none.
  std::string push(Token token);
  // U+FFFD if the tokens ended inside a character, and otherwise nothing.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool keep_control_;
  bool drop_space_;      // until the first text has come
  std::string pending_;  // the start of a character
};

}  // namespace ingot
