// Guesses a sequence's next tokens by finding where its last few stood before, as they do when an answer copies from
// its prompt. A step checks the guesses as extra rows, so a wrong one costs time and never changes the output.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace ingot {

class LookupDrafter {
 public:
  LookupDrafter();

  // `tokens` extends what the last call was given. Drafts up to `most`, for as long as each is likely to repay its row.
  std::vector<Token> draft(std::span<const Token> tokens, int most);

 private:
  static constexpr int kShortestMatch = 3, kLongestMatch = 16;

  // How often the token after a match of some length was the right guess.
  struct Record {
    float right = 0, tries = 0;
  };

  void follow(std::span<const Token> tokens);

  std::unordered_map<uint64_t, int> after_;  // by the hash of kShortestMatch tokens, the index that last followed them
  std::array<Record, kLongestMatch + 1> records_;
  int seen_ = 0;
  int source_ = 0;   // of the next guess
  int matched_ = 0;  // how many tokens before it equal the sequence's last, up to kLongestMatch
};

}  // namespace ingot
