// Holds a reply to what was asked of it, a token at a time: a grammar for its answer, a call that it must make, the
// schema of a strict tool, and a budget for its reasoning. The reasoning itself is free.
#pragma once

#include <optional>

#include "text/chat/output_parser.h"
#include "text/grammar/constraint.h"

namespace ingot {

struct Guidance {
  std::optional<Grammar> answer;
  std::optional<int> reasoning_budget;  // in tokens
  // Asked for only if something is to be enforced.
  std::function<std::shared_ptr<const TokenTrie>()> tokens;

  bool applies_to(const OutputSyntax& syntax) const;
};

class Guide {
 public:
  // Throws for what cannot be enforced.
  Guide(Tokenizer tokenizer, OutputSyntax syntax, const Guidance& guidance);

  void mask(std::span<float> logits);
  // Takes the token that was drawn, once the parser has seen its text.
  void accept(Token token, const OutputParser& parser);

 private:
  Grammar spelled(std::string_view text) const;
  std::optional<Grammar> one_call(std::string_view begun) const;
  void hold_to(const Grammar& grammar) { constraint_.emplace(grammar, tokens_); }
  void enter(OutputSyntax::Part part, std::string_view calls_so_far);

  Tokenizer tokenizer_;
  OutputSyntax syntax_;
  std::shared_ptr<const TokenTrie> tokens_;
  std::vector<Grammar> arguments_;  // for each tool, if calls are constrained
  std::optional<Grammar> reply_;    // all that follows the reasoning, if it is constrained
  std::optional<int> budget_;
  OutputSyntax::Part part_;
  std::optional<Constraint> constraint_;
};

}  // namespace ingot
