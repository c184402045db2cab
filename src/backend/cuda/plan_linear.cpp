// Plans the ops that multiply by weights: linears, experts with their routes, and the matrices of heads.
#include <algorithm>

#include "backend/cuda/product.h"

namespace ingot::cuda {
namespace {

constexpr int kThreads = 256;

// Sorts the slots on the GPU, unless there is just one row.
Grouping group_slots(Planner& planner, std::span<const Product> products, int choices, const float* route) {
  const int experts = planner.graph.weights[products[0].segments[0].weight].shape[0], slots = planner.rows() * choices;
  // Routes are uneven, so many experts have twice the mean.
  const int usual_rows = std::min(planner.rows(), std::max(2, 2 * slots / experts));
  Grouping grouping{.rows = kPromptTileRows, .experts = experts, .choices = choices, .routing = {.route = route}};
  bool single = true;
  for (const Product& product : products) {
    const int rows = group_rows(planner, product, usual_rows);
    single &= rows == 1;
    grouping.rows = std::min(grouping.rows, std::max(rows, kLeastGroupRows));
  }
  if (single) grouping.rows = 1;
  grouping.groups = std::min(slots, slots / grouping.rows + experts);
  if (single) return grouping;

  grouping.routing.groups = planner.scratch<SlotGroup>(grouping.groups);
  grouping.routing.slots = planner.scratch<int>(int64_t{grouping.groups} * grouping.rows);
  grouping.routing.positions = planner.scratch<int>(slots);
  constexpr int kSortThreads = 1024;
  planner.launch(grouping.kernel("group_slots").constant("kThreads", kSortThreads), {.threads = kSortThreads},
                 GroupArguments{.routing = grouping.routing, .slots = slots, .groups = grouping.groups});
  return grouping;
}

}  // namespace

void plan_op(Planner& planner, const Linear& op) {
  // F32 weights would slow the other segments down, so they part from them unless a launch would cost more.
  constexpr int kWidestMixed = 2048;
  const bool long_work =
      planner.shape.kind == Run::Kind::kPrompt || planner.width(planner.node().inputs[0]) > kWidestMixed;
  const bool may_part = long_work && !op.epilogue;
  for (const bool parted : {false, true}) {
    Product product{.norm = op.norm, .epilogue = op.epilogue, .x = planner.input(0)};
    for (size_t i = 0; i < op.segments.size(); ++i) {
      if (parted != (may_part && planner.graph.weights[op.segments[i].weight].type == &kF32)) continue;
      product.outputs[product.segments.size()] = planner.output(op.epilogue ? 0 : i);
      product.segments.push_back(op.segments[i]);
    }
    if (product.segments.empty()) continue;
    const int rows = group_rows(planner, product, planner.rows());
    plan_product(planner, product, {.rows = rows, .groups = ceil_div(planner.rows(), rows)});
  }
}

void plan_op(Planner& planner, const HeadLinear& op) {
  const Product product{.segments = {{.weight = op.weight}}, .x = planner.input(0), .outputs = {planner.output()}};
  plan_product(planner, product,
               group_slots(planner, {&product, 1}, planner.graph.weights[op.weight].shape[0], nullptr));
}

void plan_op(Planner& planner, const Route& op) {
  const Weights& weights = planner.program.weights;
  planner.launch(Kernel("route")
                     .constant("kExperts", planner.width(planner.node().inputs[0]))
                     .constant("kChoices", op.count)
                     .constant("kSigmoid", op.scoring == Route::Scoring::kSigmoid)
                     .constant("kGroups", op.groups)
                     .constant("kGroupsKept", op.groups_kept)
                     .constant("kNormalized", op.normalized)
                     .constant("kEpsilon", op.epsilon),
                 {.grid = {planner.rows(), 1, 1}, .threads = 32},
                 RouteArguments{.logits = planner.input(0),
                                .selection_bias = weights.vector(op.selection_bias),
                                .gains = weights.vector(op.gains),
                                .output = planner.output()});
}

void plan_op(Planner& planner, const Experts& op) {
  const int choices = planner.width(planner.node().inputs[1]) / 2, width = planner.width(planner.node().outputs[0]);
  const int64_t slots = int64_t{planner.rows()} * choices;
  auto* hidden = planner.scratch<float>(slots * planner.graph.weights[op.down.weight].columns());
  const ExpertNorms& norms = planner.program.expert_norms;
  const auto norm = norms.find(planner.node().outputs[0]);
  std::array products = {Product{.segments = op.up,
                                 .norm = norm == norms.end() ? std::nullopt : norm->second,
                                 .epilogue = op.activation,
                                 .x = planner.input(0),
                                 .outputs = {hidden}},
                         Product{.segments = {op.down}, .x = hidden}};
  Grouping grouping = group_slots(planner, products, choices, planner.input(1));
  grouping.shared_input = true;
  plan_product(planner, products[0], grouping);
  grouping.shared_input = false;
  auto* outputs = products[1].outputs[0] = planner.scratch<float>(slots * width);
  plan_product(planner, products[1], grouping);
  planner.launch(Kernel("mix_experts")
                     .constant("kWidth", width)
                     .constant("kChoices", choices)
                     .expression("Epilogue", planner.graph, planner.node(), op.epilogue),
                 {.grid = {planner.rows(), ceil_div(width, kThreads), 1}, .threads = kThreads},
                 MixArguments{.route = planner.input(1),
                              .outputs = outputs,
                              .output = planner.output(),
                              .operands = planner.operands(op.epilogue)});
}

}  // namespace ingot::cuda
