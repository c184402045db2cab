// Routing, experts and the other ops over stacks of matrices, against the reference backend.
#include "support/backend_test.h"

namespace ingot::testing {
namespace {

using enum Term::Op;

INGOT_BACKEND_SUITE(Mixtures);

// Logits come straight from a table, so that rounding cannot change which experts are chosen.
ValueId mixture(SeededGraph& g, const StorageType& type, int width, int hidden, bool gated, int experts = 12) {
  const auto segment = [&](int outputs, int inputs) {
    Linear::Segment made{g.matrix(g.random_tensor(type, {experts, outputs, inputs}))};
    if (!gated) made.bias = g.random_vector(experts * outputs);
    return made;
  };
  Experts op{.up = {segment(hidden, width)}, .down = segment(width, hidden)};
  op.activation.terms = {{.op = kResult, .index = 0}, {.op = kTanh, .a = 0}};
  if (gated) {
    op.up.push_back(segment(hidden, width));
    op.activation.add({.op = kMultiply, .a = 1, .b = op.activation.add({.op = kResult, .index = 1})});
  }
  const ValueId y = g.add(op, {g.norm(g.embed(width)), g.add(Route{.count = 3}, {g.embed(experts)})});
  return g.compute(kMultiply, {y, g.compute(kSigmoid, {g.embed(1)})});
}

TEST_P(Mixtures, RoutesMatchInEveryForm) {
  const auto error_of = [](int experts, const std::function<Route(SeededGraph&)>& route) {
    return error([&](SeededGraph& g) {
      // The weights are scaled up, so that the experts' numbers do not hide their errors.
      Route op = route(g);
      op.gains = g.random_vector(experts, experts);
      return g.add(op, {g.embed(experts)});
    });
  };
  EXPECT_LT(error_of(128, [](SeededGraph&) { return Route{.count = 8}; }), kExact);
  EXPECT_LT(error_of(5, [](SeededGraph&) { return Route{.count = 2, .normalized = false}; }), kExact);
  const auto grouped = [](SeededGraph& g) {
    return Route{6, Route::Scoring::kSigmoid, g.random_vector(300), 10, 3, true, 0.5F};
  };
  EXPECT_LT(error_of(300, grouped), kExact);
}

TEST_P(Mixtures, ExpertsMatch) {
  for (const bool gated : {false, true}) {
    EXPECT_LT(error([&](SeededGraph& g) { return mixture(g, kF32, 70, 45, gated); }), kExact);
  }
  EXPECT_LT(error([](SeededGraph& g) { return mixture(g, kBF16, 72, 40, true); }), 3 * kOneRounding);
  EXPECT_LT(error([](SeededGraph& g) { return mixture(g, kQ5_0, 96, 160, false); }), 3 * kOneRounding);
  EXPECT_LT(error([](SeededGraph& g) { return mixture(g, kQ4_K, 256, 256, true); }), 3 * kOneRounding);
}

TEST_P(Mixtures, AGeneratedRowsBitsDoNotDependOnItsBatch) {
  const Graph graph = build([](SeededGraph& g) { return mixture(g, kQ4_0, 96, 64, true, 4); });
  const std::vector<float> together = Driver(GetParam(), graph).feed({{0, 40, Run::Kind::kGenerated}});
  EXPECT_TRUE(together == Driver(GetParam(), graph).outputs(0, 1, 40));
}

TEST_P(Mixtures, EachHeadMayHaveItsOwnMatrix) {
  const auto recipe = [](const StorageType& type) {
    return
        [&](SeededGraph& g) { return g.add(HeadLinear{g.matrix(g.random_tensor(type, {5, 37, 64}))}, {g.embed(320)}); };
  };
  EXPECT_LT(error(recipe(kF32)), kExact);
  EXPECT_LT(error(recipe(kQ8_0)), kOneRounding);
}

TEST_P(Mixtures, ColumnsAreGatheredFromSeveralInputs) {
  Gather op{std::vector<int32_t>(400)};
  for (size_t i = 0; i < op.columns.size(); ++i) op.columns[i] = (i < 100 ? i : i * 7) % 133;
  EXPECT_EQ(error([&](SeededGraph& g) { return g.add(op, {g.embed(50), g.embed(3), g.embed(80)}); }), 0);
}

}  // namespace
}  // namespace ingot::testing
