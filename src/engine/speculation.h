// Which drafters a sequence gets, and what their rows cost, as measured on the steps that run.
#pragma once

#include <deque>
#include <memory>

#include "base/stopwatch.h"
#include "engine/model_drafter.h"

namespace ingot {

using Drafters = std::vector<std::unique_ptr<Drafter>>;  // the cheapest first

class Speculation {
 public:
  // Drafts may fill a step's generated rows up to this many. Past it, a CPU's time grows in step with the rows.
  static constexpr int kRows = 8;

  struct Options {
    bool enabled = false;
    StepCosts costs;  // until they are measured
    bool measures = true;
    std::shared_ptr<DraftModel> model;
  };

  explicit Speculation(Options options) : options_(std::move(options)), row_costs_(3, options_.costs.row) {}

  Drafters drafters(const Scope& scope, const Draw& draw) const;
  DraftBudget budget(int sequences, int most) const { return {options_.costs, sequences, most}; }
  // Those of the first drafter that has any.
  std::vector<Token> draft(const Drafters& drafters, std::span<const Token> tokens, const DraftBudget& budget);

  // As each step is collected. `rows` is 0 for one with a prompt in it.
  void note_step(int rows, int runs);

 private:
  struct Timing {
    int rows = 0, runs = 0;
    double seconds = 0;
  };

  Options options_;
  std::deque<float> row_costs_;  // the latest estimates
  Timing last_;
  Stopwatch since_last_;
  double drafting_seconds_ = 0;  // of that time
};

}  // namespace ingot
