// Drafts by finding where a sequence's last few tokens stood before, as they do when an answer copies from its prompt.
#pragma once

#include <array>
#include <unordered_map>

#include "engine/drafter.h"

namespace ingot {

class LookupDrafter final : public Drafter {
 public:
  LookupDrafter();

  std::vector<Token> draft(std::span<const Token> tokens, DraftBudget budget) override;
  bool is_hopeful(std::span<const Token> tokens, DraftBudget budget) override {
    return draft(tokens, budget).size() > 1;
  }

 private:
  static constexpr int kShortestMatch = 3, kLongestMatch = 16;

  void follow(std::span<const Token> tokens);

  std::unordered_map<uint64_t, int> after_;  // by the hash of kShortestMatch tokens, the index that last followed them
  std::array<Acceptance, kLongestMatch + 1> by_length_;  // of the token after a match
  int seen_ = 0;
  int source_ = 0;   // of the next guess
  int matched_ = 0;  // how many tokens before it equal the sequence's last, up to kLongestMatch
};

}  // namespace ingot
