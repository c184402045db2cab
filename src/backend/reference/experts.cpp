#include "backend/reference/experts.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "backend/host_backend.h"
#include "backend/reference/row_ops.h"

namespace ingot::reference {
namespace {

// The indices of the `count` highest, the best first and the lowest of equals.
std::vector<int> best(std::span<const float> ranks, int count) {
  std::vector<int> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return ranks[index]; });
  order.resize(count);
  return order;
}

std::vector<float> scores_of(std::span<const float> logits, Route::Scoring scoring) {
  const float highest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  std::vector<float> scores;
  for (const float logit : logits) {
    scores.push_back(scoring == Route::Scoring::kSigmoid ? evaluate(Term::Op::kSigmoid, logit)
                                                         : std::exp(logit - highest) / total);
  }
  return scores;
}

void keep_best_groups(const Route& op, std::vector<float>& ranks) {
  const int size = ranks.size() / op.groups;
  std::vector<float> group_ranks(op.groups);
  for (int group = 0; group < op.groups; ++group) {
    const std::span<const float> members = part(std::span(ranks), group, size);
    for (const int member : best(members, 2)) group_ranks[group] += members[member];
  }
  const std::vector<int> order = best(group_ranks, op.groups);
  for (const int dropped : std::span(order).subspan(op.groups_kept)) {
    std::ranges::fill(part(std::span(ranks), dropped, size), -std::numeric_limits<float>::infinity());
  }
}

Matrix run_expert(const Experts& op, const Call& call, const Matrix& x, int expert) {
  std::vector<Matrix> results;
  results.reserve(op.up.size());
  for (const Linear::Segment& up : op.up) results.push_back(multiply(call, x, up, expert));
  Matrix hidden(x.rows(), results[0].width());
  apply(Compute{op.activation}, {call.graph, call.step, {&results.front(), &results.back()}, hidden});
  return multiply(call, hidden, op.down, expert);
}

}  // namespace

void apply(const Route& op, const Call& call) {
  const std::vector<float> bias = call.vector(op.selection_bias), gains = call.vector(op.gains, 1);
  for (int row = 0; row < call.output.rows(); ++row) {
    const std::span<float> numbers = part(call.output[row], 0, op.count), weights = part(call.output[row], 1, op.count);
    const std::vector<float> scores = scores_of(call.input(0)[row], op.scoring);
    std::vector<float> ranks = scores;
    for (size_t expert = 0; expert < ranks.size(); ++expert) ranks[expert] += bias[expert % bias.size()];
    if (std::ranges::any_of(ranks, [](float rank) { return std::isnan(rank); })) {
      std::ranges::fill(weights, std::numeric_limits<float>::quiet_NaN());
      continue;
    }
    if (op.groups > 1) keep_best_groups(op, ranks);
    const std::vector<int> chosen = best(ranks, op.count);
    float total = op.epsilon;
    for (const int expert : chosen) total += scores[expert];
    for (int i = 0; i < op.count; ++i) {
      numbers[i] = chosen[i];
      weights[i] = scores[chosen[i]] / (op.normalized ? total : 1) * gains[chosen[i] % gains.size()];
    }
  }
}

void apply(const ChooseAdapters& op, const Call& call) {
  write_adapter_routes(call.step, op.count, call.output[0].data(), call.output.width());
}

void apply(const Experts& op, const Call& call) {
  const Matrix &x = call.input(0), &route = call.input(1);
  const int count = route.width() / 2;
  for (int choice = 0; choice < count; ++choice) {
    std::map<int, std::vector<int>> rows_by_expert;
    for (int row = 0; row < x.rows(); ++row) rows_by_expert[route[row][choice]].push_back(row);
    for (const auto& [expert, rows] : rows_by_expert) {
      Matrix gathered(rows.size(), x.width());
      for (size_t i = 0; i < rows.size(); ++i) std::ranges::copy(x[rows[i]], gathered[i].begin());
      const Matrix y = run_expert(op, call, gathered, expert);
      for (size_t i = 0; i < rows.size(); ++i) {
        const float weight = route[rows[i]][count + choice];
        for (int column = 0; column < y.width(); ++column) call.output[rows[i]][column] += weight * y[i][column];
      }
    }
  }
}

}  // namespace ingot::reference
