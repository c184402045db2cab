// Holds a model to a grammar, by forbidding at each step the tokens that would leave it.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace ingot {

namespace grammar {
class Automaton;
}

using TokenBits = std::vector<uint64_t>;

// A vocabulary, arranged so that tokens which begin alike are tried together. One serves every request of a model.
class TokenTrie {
 public:
  explicit TokenTrie(const Tokenizer& tokenizer);

  // The tokens that may follow `state`.
  TokenBits allowed(grammar::Automaton& automaton, int32_t state) const;
  // What a token feeds the automaton.
  std::string spelling(Token token) const;
  bool is_end(Token token) const;

 private:
  // In depth-first order, so that a walk only moves forward. Tokens of one spelling each have a node.
  struct Node {
    uint8_t byte = 0;
    uint16_t depth = 0;  // how many bytes come before it
    Token token = -1;
    int32_t end = 0;  // of the nodes under it
  };

  // Tokens of plain characters are in slices by length. Inside a string whole slices are allowed without a walk, and
  // that leaves few.
  struct Slice {
    int64_t longest = 0;  // in characters
    std::vector<Node> nodes;
    TokenBits tokens;
  };

  Tokenizer tokenizer_;
  std::vector<Slice> slices_;
};

class Constraint {
 public:
  // Throws if no text at all matches the grammar.
  Constraint(const Grammar& grammar, std::shared_ptr<const TokenTrie> tokens);
  Constraint(Constraint&&) noexcept;
  ~Constraint();

  // Sets the logits of forbidden tokens to -infinity. End tokens are allowed where the text is complete.
  void mask(std::span<float> logits);
  // Throws if the token is forbidden.
  void accept(Token token);

  const TokenBits& allowed();

 private:
  std::shared_ptr<const TokenTrie> tokens_;
  std::unique_ptr<grammar::Automaton> automaton_;
  int32_t state_;
  std::unordered_map<int32_t, TokenBits> masks_;  // by state
};

}  // namespace ingot
