#include "text/grammar/constraint.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "text/grammar/automaton.h"
#include "text/grammar/characters.h"
#include "text/utf8.h"

namespace ingot {
namespace {

using grammar::Automaton;

constexpr int64_t kNotPlain = int64_t{grammar::kUnbounded} + 1;
constexpr auto kSliceLengths = std::to_array<int64_t>({4, 9, 20, grammar::kUnbounded, kNotPlain});
constexpr size_t kLongestToken = 1024;  // in bytes; longer ones are never allowed
constexpr size_t kMasksKept = 256;

int64_t plain_length(std::string_view bytes) {
  if (valid_utf8_length(bytes) != bytes.size()) return kNotPlain;
  int64_t length = 0;
  for (size_t at = 0; at < bytes.size(); ++length) {
    if (!grammar::is_plain(read_utf8(bytes, at))) return kNotPlain;
  }
  return length;
}

void set_bit(TokenBits& bits, Token token) { bits[token / 64] |= uint64_t{1} << (token % 64); }

}  // namespace

TokenTrie::TokenTrie(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  std::vector<std::pair<std::string, Token>> spelt;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    std::string bytes = spelling(token);
    if (!bytes.empty() && bytes.size() <= kLongestToken) spelt.emplace_back(std::move(bytes), token);
  }
  std::ranges::sort(spelt);

  for (const int64_t longest : kSliceLengths) slices_.push_back({longest, {}, TokenBits((tokenizer.size() + 63) / 64)});
  std::vector<std::vector<int32_t>> paths(slices_.size());  // to the last token of each slice
  for (const auto& [bytes, token] : spelt) {
    const size_t index = std::ranges::lower_bound(kSliceLengths, plain_length(bytes)) - kSliceLengths.begin();
    std::vector<Node>& nodes = slices_[index].nodes;
    std::vector<int32_t>& path = paths[index];
    size_t shared = 0;
    while (shared < std::min(path.size(), bytes.size() - 1) && nodes[path[shared]].byte == (bytes[shared] & 0xFF))
      ++shared;
    for (path.resize(shared); path.size() < bytes.size();) {
      nodes.push_back({static_cast<uint8_t>(bytes[path.size()]), static_cast<uint16_t>(path.size())});
      path.push_back(nodes.size() - 1);
    }
    nodes.back().token = token;
    for (const int32_t ancestor : path) nodes[ancestor].end = nodes.size();
    set_bit(slices_[index].tokens, token);
  }
}

std::string TokenTrie::spelling(Token token) const {
  if (tokenizer_.is_control(token) || is_end(token)) return grammar::control_spelling(token);
  const std::string_view bytes = tokenizer_.token_bytes(token);
  return std::string(bytes.find(grammar::kControlMark) == std::string_view::npos ? bytes : "");
}

bool TokenTrie::is_end(Token token) const { return std::ranges::binary_search(tokenizer_.end_tokens(), token); }

TokenBits TokenTrie::allowed(Automaton& automaton, grammar::State state) const {
  TokenBits bits(slices_[0].tokens.size());
  std::array<grammar::State, kLongestToken + 1> states;  // by depth
  states[0] = state;
  for (const auto& [longest, nodes, tokens] : slices_) {
    if (longest <= automaton.plain_run(state)) {
      std::ranges::transform(bits, tokens, bits.begin(), std::bit_or());
      continue;
    }
    for (size_t index = 0; index < nodes.size();) {
      const Node& node = nodes[index];
      const grammar::State next = states[node.depth + 1] = automaton.next(states[node.depth], node.byte);
      if (next != Automaton::kDead && node.token >= 0) set_bit(bits, node.token);
      index = next == Automaton::kDead ? node.end : index + 1;
    }
  }
  for (const Token token : tokenizer_.end_tokens()) {
    if (token < tokenizer_.size() && automaton.can_end(state)) set_bit(bits, token);
  }
  return bits;
}

Constraint::Constraint(const Grammar& grammar, std::shared_ptr<const TokenTrie> tokens)
    : tokens_(std::move(tokens)),
      automaton_(std::make_unique<Automaton>(*grammar.form())),
      state_(automaton_->start()) {
  if (state_ == Automaton::kDead) fail("no text can satisfy the constraint");
}

Constraint::Constraint(Constraint&&) noexcept = default;
Constraint::~Constraint() = default;

const TokenBits& Constraint::allowed() {
  if (const auto found = masks_.find(state_); found != masks_.end()) return found->second;
  if (masks_.size() == kMasksKept) masks_.clear();
  return masks_.emplace(state_, tokens_->allowed(*automaton_, state_)).first->second;
}

void Constraint::mask(std::span<float> logits) {
  constexpr float kForbidden = -std::numeric_limits<float>::infinity();
  const TokenBits& bits = allowed();
  for (size_t first = 0; first < logits.size(); first += 64) {
    const std::span<float> part = logits.subspan(first, std::min<size_t>(64, logits.size() - first));
    const uint64_t word = first / 64 < bits.size() ? bits[first / 64] : 0;
    if (word == 0) std::ranges::fill(part, kForbidden);
    for (uint64_t rest = word == 0 ? 0 : ~word; rest != 0 && std::countr_zero(rest) < part.size(); rest &= rest - 1) {
      part[std::countr_zero(rest)] = kForbidden;
    }
  }
}

void Constraint::accept(Token token) {
  if (tokens_->is_end(token) && automaton_->can_end(state_)) return;
  const std::string bytes = tokens_->spelling(token);
  grammar::State state = bytes.empty() ? Automaton::kDead : state_;
  for (const char byte : bytes) state = automaton_->next(state, byte);
  if (state == Automaton::kDead) fail("the constraint forbids token {} here", token);
  state_ = state;
}

}  // namespace ingot
