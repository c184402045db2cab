// Guessing a sequence's next tokens. A step checks the guesses as extra rows, and keeps one only if it is the token
// that the draw gives, so a wrong guess costs time and never changes the output.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "base/token.h"

namespace ingot {

struct StepCosts {
  float row = 0;                                             // of one more row, as a share of a step with one
  double seconds = std::numeric_limits<double>::infinity();  // of that step
  bool replays = false;  // whether a wrong draft makes the rows before it run again, as recurrent states do
};

// Admits a sequence's drafts for as long as each should raise the step's tokens a second.
class DraftBudget {
 public:
  DraftBudget(const StepCosts& costs, int sequences, int most)
      : costs_(costs), most_(most), tokens_(sequences), time_(1 + costs.row * (sequences - 1)) {}

  // `chance` is that of this draft and all before it being right, and `seconds` what making it takes.
  bool take(float chance, double seconds = 0) {
    constexpr float kMargin = 1.1F;
    const float replayed_rows = costs_.replays ? (last_chance_ - chance) * (taken_ + 1) : 0;
    const float cost = costs_.row * (1 + replayed_rows) + seconds / costs_.seconds;
    if (taken_ >= most_ || chance * time_ < kMargin * cost * tokens_) return false;
    ++taken_;
    last_chance_ = chance;
    tokens_ += chance;
    time_ += cost;
    return true;
  }

 private:
  StepCosts costs_;
  int most_, taken_ = 0;
  float tokens_, time_;  // expected of the step
  float last_chance_ = 1;
};

// How often guesses of some kind have been right of late.
class Acceptance {
 public:
  explicit Acceptance(float prior = 0) : right_(kPriorTries * prior) {}

  float chance() const { return right_ / tries_; }

  void add(bool right) {
    right_ = right_ * (1 - 1 / kMemory) + (right ? 1 : 0);
    tries_ = tries_ * (1 - 1 / kMemory) + 1;
  }

 private:
  static constexpr float kPriorTries = 4, kMemory = 30;

  float right_, tries_ = kPriorTries;
};

// One sequence's. `tokens` are all that it is known to have, so each call's extend the last's.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual std::vector<Token> draft(std::span<const Token> tokens, DraftBudget budget) = 0;
  // Whether it expects to draft after the next token. A device that runs ahead of the host then waits for that token.
  virtual bool is_hopeful(std::span<const Token> tokens, DraftBudget budget) = 0;
  // The graph's hidden value for some rows from the cache index `start` on, if it has one.
  virtual void observe(std::span<const Token> /*tokens*/, int /*start*/, std::span<const float> /*hidden*/) {}
};

}  // namespace ingot
