// Mixtures of experts: choosing them, and running them.
//
// Each choice of an expert by a row is a visit. Visits are sorted by expert, so each matrix is read once a step, by the
// same tiles as a linear's. The down projection is shared out by columns, and a thread sums every expert for its own.
// So a row adds its experts in the order of their numbers, whatever else is in the step, and no result waits in memory.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backend/cpu/projection.h"
#include "backend/cpu/weights.h"
#include "backend/host_backend.h"

namespace ingot::cpu {
namespace {

constexpr float kExcluded = -std::numeric_limits<float>::infinity();

// The index of the highest rank, and the lowest of equals, which is then out of the running.
int take_best(std::span<float> ranks) {
  const auto best = std::ranges::max_element(ranks);
  *best = kExcluded;
  return best - ranks.begin();
}

class RouteOperation final : public Operation {
 public:
  RouteOperation(const Route& op, const Resources& resources)
      : op_(op),
        machine_(resources.machine),
        bias_(resources.weights.vector(op.selection_bias)),
        gains_(resources.weights.vector(op.gains)) {}

  void run(const Call& call) override {
    machine_.for_each(call.rows, [&](int row, Workspace& workspace) {
      route(std::span(call.inputs[0][row], call.inputs[0].width), call.outputs[0][row], workspace);
    });
  }

 private:
  void route(std::span<const float> logits, float* numbers, Workspace& workspace) const {
    const std::span<const float> scores = scores_of(logits, workspace);
    const std::span<float> ranks(workspace.row.reserve(scores.size()), scores.size()),
        weights(numbers + op_.count, op_.count);
    for (size_t expert = 0; expert < ranks.size(); ++expert)
      ranks[expert] = scores[expert] + (bias_.empty() ? 0 : bias_[expert]);
    const bool has_nan = std::ranges::any_of(ranks, [](float rank) { return std::isnan(rank); });
    if (op_.groups > 1 && !has_nan) keep_best_groups(ranks, workspace);
    float total = op_.epsilon;
    for (int i = 0; i < op_.count; ++i) {
      const int expert = take_best(ranks);
      numbers[i] = expert;
      total += scores[expert];
    }
    for (int i = 0; i < op_.count; ++i) {
      const int expert = numbers[i];
      weights[i] = scores[expert] / (op_.normalized ? total : 1) * (gains_.empty() ? 1 : gains_[expert]);
    }
    if (has_nan) std::ranges::fill(weights, std::numeric_limits<float>::quiet_NaN());
  }

  std::span<const float> scores_of(std::span<const float> logits, Workspace& workspace) const {
    const size_t padded = round_up(logits.size(), kPadding);
    const std::span<float> scores(workspace.results.reserve(padded), logits.size());
    std::ranges::copy(logits, scores.begin());
    const RowKernels& kernels = machine_.kernels;
    if (op_.scoring == Route::Scoring::kSigmoid) {
      kernels.apply(Term::Op::kSigmoid, scores.data(), nullptr, nullptr, scores);
    } else {
      kernels.scale(scores, 1 / kernels.exponentiate({scores.data(), padded}, 0, scores.size(), 0).sum, scores.data());
    }
    return scores;
  }

  void keep_best_groups(std::span<float> ranks, Workspace& workspace) const {
    const int size = ranks.size() / op_.groups;
    const std::span<float> group_ranks(workspace.terms.reserve(op_.groups), op_.groups);
    for (int group = 0; group < op_.groups; ++group) {
      std::array<float, 2> best{};
      std::ranges::partial_sort_copy(ranks.subspan(group * size, size), best, std::greater());
      group_ranks[group] = best[0] + best[1];
    }
    for (int kept = 0; kept < op_.groups_kept; ++kept) take_best(group_ranks);
    for (int group = 0; group < op_.groups; ++group) {
      if (group_ranks[group] != kExcluded) std::ranges::fill(ranks.subspan(group * size, size), kExcluded);
    }
  }

  const Route& op_;
  Machine& machine_;
  std::span<const float> bias_, gains_;
};

class ChooseAdaptersOperation final : public Operation {
 public:
  void run(const Call& call) override {
    const Rows& routes = call.outputs[0];
    write_adapter_routes(call.step, routes.width / 2, routes.data, routes.stride);
  }
};

class ExpertsOperation final : public Operation {
 public:
  ExpertsOperation(const Experts& op, const Resources& resources)
      : machine_(resources.machine),
        experts_(resources.graph.weights[op.down.weight].shape[0]),
        hidden_width_(resources.graph.weights[op.down.weight].columns()),
        panel_rows_(resources.weights.matrix(op.down.weight).product->panel_rows()),
        up_(op.up, true, false, resources),
        down_({&op.down, 1}, false, false, resources),
        activation_(op.activation, resources),
        epilogue_(op.epilogue, resources) {}

  void run(const Call& call) override {
    const int count = call.inputs[1].width / 2;
    const std::vector<int> visit_of = sort_visits(call.inputs[1], call.rows);
    up_.reserve_input(visits_.size(), machine_.shared);
    machine_.for_each(call.rows, [&](int row, Workspace& /*workspace*/) {
      int first = kNoVisit;
      for (const int visit : std::span(visit_of).subspan(row * count, count)) {
        if (visit == kNoVisit) continue;
        first == kNoVisit ? up_.set_input(first = visit, call.inputs[0][row]) : up_.copy_input(first, visit);
      }
    });

    const Rows hidden{machine_.shared_floats.reserve(visits_.size() * hidden_width_), hidden_width_};
    up_.run(bands_, [&](const Band& /*band*/, int /*output*/, const Region& region, Workspace& workspace) {
      activation_.run({}, hidden, region, workspace);
    });
    down_.reserve_input(visits_.size(), machine_.shared);
    machine_.for_each(visits_.size(),
                      [&](int visit, Workspace& /*workspace*/) { down_.set_input(visit, hidden[visit]); });

    down_.load(bands_);
    const int tile_panels = down_.tile_panels(call.rows);
    machine_.share(down_.panels(0), [&](int panel, int end, Workspace& workspace) {
      for (; panel < end; panel += tile_panels)
        sum_experts(call, {panel, std::min(end, panel + tile_panels)}, workspace);
    });
  }

  Cost cost(const Call& /*call*/) const override {
    const Cost up = up_.cost(bands_), down = down_.cost(bands_);
    return {up.bytes + down.bytes, up.operations + down.operations};
  }

 private:
  static constexpr int kNoVisit = -1;  // for a choice of weight 0

  struct Visit {
    int row;
    float weight;
  };

  // Sets visits_ and bands_, and returns the visit of each row's each choice.
  std::vector<int> sort_visits(const Rows& route, int rows) {
    const int count = route.width / 2;
    const auto expert_of = [&](int index) { return static_cast<int>(route[index / count][index % count]); };
    const auto weight_of = [&](int index) { return route[index / count][count + index % count]; };
    std::vector<int> starts(experts_ + 1), visit_of(rows * count, kNoVisit);
    for (int index = 0; index < rows * count; ++index) starts[expert_of(index) + 1] += weight_of(index) == 0 ? 0 : 1;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    bands_.clear();
    for (int expert = 0; expert < experts_; ++expert)
      up_.add_bands(expert, {starts[expert], starts[expert + 1]}, bands_);
    visits_.resize(starts.back());
    for (int index = 0; index < rows * count; ++index) {
      if (weight_of(index) == 0) continue;
      visit_of[index] = starts[expert_of(index)]++;
      visits_[visit_of[index]] = {index / count, weight_of(index)};
    }
    return visit_of;
  }

  void sum_experts(const Call& call, Range panels, Workspace& workspace) const {
    const int stride = panels.size() * panel_rows_, first = panels.begin * panel_rows_;
    const size_t size = round_up(call.rows * stride, kPadding);
    std::fill_n(workspace.total.reserve(size), size, 0.0F);
    const Region total{.rows = {0, call.rows},
                       .columns = {first, std::min(first + stride, call.outputs[0].width)},
                       .results = workspace.total.data(),
                       .stride = stride};
    for (const Band& band : bands_) {
      const Region part = down_.multiply(band, 0, panels, workspace, &band == &bands_.back() ? nullptr : &band + 1);
      for (int i = 0; i < band.rows.size(); ++i) {
        const auto [row, weight] = visits_[band.rows.begin + i];
        float* sums = workspace.total.data() + row * part.stride;
        machine_.kernels.blend(std::span(part.results + i * part.stride, part.stride), weight, sums, 1, sums);
      }
    }
    epilogue_.run(call.inputs, call.outputs[0], total, workspace);
  }

  Machine& machine_;
  int experts_, hidden_width_, panel_rows_;
  Projection up_, down_;
  Evaluator activation_, epilogue_;
  std::vector<Visit> visits_;
  std::vector<Band> bands_;
};

}  // namespace

std::unique_ptr<Operation> make_operation(const Route& op, const Resources& resources) {
  return std::make_unique<RouteOperation>(op, resources);
}

std::unique_ptr<Operation> make_operation(const ChooseAdapters& /*op*/, const Resources& /*resources*/) {
  return std::make_unique<ChooseAdaptersOperation>();
}

std::unique_ptr<Operation> make_operation(const Experts& op, const Resources& resources) {
  return std::make_unique<ExpertsOperation>(op, resources);
}

}  // namespace ingot::cpu
