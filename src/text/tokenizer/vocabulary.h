// The tokens: each one's spelling, kind and score, and the way back from a spelling.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace ingot::tokenizer {

constexpr int64_t kMaxTokens = 1 << 21;
constexpr size_t kMaxTokenBytes = 8192;

// SentencePiece and GGUF number the first six alike.
enum class TokenKind : uint8_t {
  kNormal = 1,
  kUnknown,
  kControl,
  kUserDefined,  // added to the model's own vocabulary, and spelled as plain text
  kUnused,
  kByte,
  kMarker,  // not declared a control token, so it is decoded, but shaped like one, so users cannot write it
};

TokenKind token_kind(int64_t number);

class Vocabulary {
 public:
  explicit Vocabulary(size_t expected = 0);

  // Ids may come in any order. Those that are skipped are unused, and of equal spellings the last is the one found.
  void set(int64_t id, std::string_view spelling, TokenKind kind = TokenKind::kNormal, double score = 0);
  void set_kind(Token token, TokenKind kind) { entries_[token].kind = kind; }

  int size() const { return static_cast<int>(entries_.size()); }
  bool contains(int64_t id) const { return id >= 0 && id < size(); }
  // `id`, or an error if there is no such token.
  Token checked(int64_t id) const;

  std::string_view spelling(Token token) const { return {&text_[entries_[token].offset], entries_[token].length}; }
  TokenKind kind(Token token) const { return entries_[token].kind; }
  double score(Token token) const { return entries_[token].score; }

  bool is_control(Token token) const {
    return kind(token) == TokenKind::kControl || kind(token) == TokenKind::kUnknown;
  }
  bool needs_trust(Token token) const { return is_control(token) || kind(token) == TokenKind::kMarker; }
  // Whether a model may make this token out of text. A control token of one character has no other spelling, so it may.
  bool is_ordinary(Token token) const;

  std::optional<Token> find(std::string_view spelling) const;
  // The same, or an error.
  Token at(std::string_view spelling) const;

 private:
  struct Entry {
    size_t offset = 0;
    uint32_t length = 0;
    TokenKind kind = TokenKind::kUnused;
    double score = 0;
  };
  // A spelling's first bytes, and then its length. Most fit whole, so that a look-up misses the cache once and not
  // three times: loading Gemma's merges takes one and a half million of them.
  using Key = std::array<char, 12>;
  struct Slot {
    Key key{};
    Token token = -1;
  };

  static Key key_of(std::string_view spelling);
  // Where the spelling is in the index, or would go.
  size_t position(std::string_view spelling) const;
  void grow_index();

  std::string text_;  // all the spellings
  std::vector<Entry> entries_;
  std::vector<Slot> index_;  // open addressing, at most half full
  size_t indexed_ = 0;
};

}  // namespace ingot::tokenizer
