#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

constexpr char kWithdrawn = -1;  // as a key's length, which then matches nothing

}  // namespace

TokenKind token_kind(int64_t number) {
  if (number == 0) return TokenKind::kNormal;  // GGUF's "undefined"
  if (number < 0 || number > static_cast<int>(TokenKind::kByte)) fail("unknown token type {}", number);
  return static_cast<TokenKind>(number);
}

Vocabulary::Vocabulary(size_t expected) : index_(std::bit_ceil(2 * std::clamp<size_t>(expected, 8, kMaxTokens))) {
  entries_.reserve(index_.size() / 2);
}

void Vocabulary::set(int64_t id, std::string_view spelling, TokenKind kind, double score) {
  if (id < 0 || id >= kMaxTokens) fail("token id {} is outside the supported range, 0 to {}", id, kMaxTokens - 1);
  if (spelling.size() > kMaxTokenBytes) {
    fail("token {} has {} bytes, and the limit is {}", id, spelling.size(), kMaxTokenBytes);
  }
  if (std::isnan(score)) fail("the score of token {} is not a number", id);
  if (id >= size()) {
    entries_.resize(id + 1);
  } else if (Slot& old = index_[position(this->spelling(static_cast<Token>(id)))]; old.token == id) {
    old.key.back() = kWithdrawn;
  }
  entries_[id] = {
      .offset = text_.size(), .length = static_cast<uint32_t>(spelling.size()), .kind = kind, .score = score};
  text_ += spelling;
  if (2 * ++indexed_ > index_.size()) grow_index();
  index_[position(spelling)] = {key_of(spelling), static_cast<Token>(id)};
}

Token Vocabulary::checked(int64_t id) const {
  if (!contains(id)) fail("token id {} is not in the vocabulary of {}", id, size());
  return static_cast<Token>(id);
}

bool Vocabulary::is_ordinary(Token token) const {
  const std::string_view text = spelling(token);
  if (text.empty() || kind(token) == TokenKind::kUnused || kind(token) == TokenKind::kByte) return false;
  return !needs_trust(token) || text.size() == utf8_length(text[0]);
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const {
  const Token token = index_[position(spelling)].token;
  return token < 0 ? std::nullopt : std::optional(token);
}

Token Vocabulary::at(std::string_view spelling) const {
  const std::optional<Token> token = find(spelling);
  if (!token) fail("\"{}\" is not in the vocabulary", spelling);
  return *token;
}

Vocabulary::Key Vocabulary::key_of(std::string_view spelling) {
  Key key{};
  spelling.copy(key.data(), key.size() - 1);
  key.back() = static_cast<char>(std::min(spelling.size(), key.size()));
  return key;
}

size_t Vocabulary::position(std::string_view spelling) const {
  const Key key = key_of(spelling);
  const size_t mask = index_.size() - 1;
  for (size_t i = std::hash<std::string_view>()(spelling) & mask;; i = (i + 1) & mask) {
    const Slot& slot = index_[i];
    if (slot.token < 0) return i;
    if (std::memcmp(slot.key.data(), key.data(), key.size()) != 0) continue;
    if (spelling.size() < key.size() || this->spelling(slot.token) == spelling) return i;
  }
}

void Vocabulary::grow_index() {
  for (const Slot& slot : std::exchange(index_, std::vector<Slot>(2 * index_.size()))) {
    if (slot.token >= 0 && slot.key.back() != kWithdrawn) index_[position(spelling(slot.token))] = slot;
  }
}

}  // namespace ingot::tokenizer
