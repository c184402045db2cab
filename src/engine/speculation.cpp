#include "engine/speculation.h"

#include <algorithm>
#include <utility>

#include "engine/lookup_drafter.h"

namespace ingot {
namespace {

constexpr size_t kEstimatesKept = 15;
// At most a cost at which sure drafts are still made, or nothing could correct an estimate that noise had raised.
constexpr float kLeastRowCost = 0.02F, kMostRowCost = 0.7F;

}  // namespace

Drafters Speculation::drafters(const Scope& scope, const Draw& draw) const {
  Drafters drafters;
  if (!options_.enabled) return drafters;
  drafters.push_back(std::make_unique<LookupDrafter>());
  if (options_.model) drafters.push_back(make_model_drafter(options_.model, scope, draw));
  return drafters;
}

std::vector<Token> Speculation::draft(const Drafters& drafters, std::span<const Token> tokens,
                                      const DraftBudget& budget) {
  const Stopwatch clock;
  std::vector<Token> drafts;
  for (auto drafter = drafters.begin(); drafter != drafters.end() && drafts.empty(); ++drafter)
    drafts = (*drafter)->draft(tokens, budget);
  drafting_seconds_ += clock.seconds();
  return drafts;
}

// A step takes seconds * (1 + row * (rows - 1)). Only neighbours are compared, since speed drifts with the context and
// with the machine's other work, and the median of those estimates passes over interruptions.
void Speculation::note_step(int rows, int runs) {
  const Timing now{rows, runs, std::exchange(since_last_, {}).seconds() - std::exchange(drafting_seconds_, 0)};
  const Timing last = std::exchange(last_, now);
  if (rows == 0 || !options_.measures) return;
  StepCosts& costs = options_.costs;
  const auto [few, many] = std::ranges::minmax({last, now}, {}, &Timing::rows);
  if (few.rows > 0 && few.runs == many.runs && many.rows >= 2 * few.rows) {
    const double ratio = many.seconds / few.seconds, extra_rows = many.rows - 1 - ratio * (few.rows - 1);
    row_costs_.push_back(extra_rows > 0 ? (ratio - 1) / extra_rows : 1);
    if (row_costs_.size() > kEstimatesKept) row_costs_.pop_front();
    std::vector<float> sorted(row_costs_.begin(), row_costs_.end());
    std::ranges::sort(sorted);
    costs.row = std::clamp(sorted[sorted.size() / 2], kLeastRowCost, kMostRowCost);
  }
  costs.seconds = std::min(now.seconds / (1 + costs.row * (rows - 1)), costs.seconds * 1.02);
}

}  // namespace ingot
