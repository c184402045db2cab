// The ops that keep a state, and positions other than the plain one, against the reference backend.
#include <cmath>

#include "support/backend_test.h"

namespace ingot::testing {
namespace {

using enum Term::Op;

INGOT_BACKEND_SUITE(Recurrences);

ValueId convolve(SeededGraph& g, ValueId x, int taps) {
  const Convolution op{.taps = taps, .weight = g.random_vector(g.width(x) * taps), .bias = g.random_vector(g.width(x))};
  const ValueId y = g.add(op, {x});
  return g.compute(kMultiply, {y, g.compute(kSigmoid, {y})});
}

WeightId rates(SeededGraph& g, int count) {
  const Tensor noise = g.random_tensor(kF32, {count}, 2);
  std::vector<float> values = noise.floats();
  for (float& value : values) value = -std::exp(value - 2);
  return g.vector(tensor_from_floats(noise.name, {count}, values));
}

ValueId delta_rule(SeededGraph& g, DeltaRule op) {
  op.rate = rates(g, op.value_heads);
  op.bias = g.random_vector(op.value_heads);
  const ValueId x = convolve(g, g.embed(2 * op.key_heads * op.key_width + op.value_heads * op.value_width), 4);
  return g.add(op, {x, g.embed(op.value_heads), g.embed(op.value_heads)});
}

ValueId scan(SeededGraph& g, int width, int heads, int groups, int state_width) {
  const SelectiveScan op{.state_width = state_width, .rate = rates(g, heads == width ? heads * state_width : heads)};
  const ValueId step = g.compute(kSoftplus, {g.embed(heads)});
  return g.add(op, {g.embed(width), step, g.embed(groups * state_width), g.embed(groups * state_width)});
}

// As in Qwen3.5, where one linear makes all the inputs, and the output is normed and gated.
ValueId delta_layer(SeededGraph& g, DeltaRule op) {
  op.rate = rates(g, op.value_heads);
  op.bias = g.random_vector(op.value_heads);
  const int width = op.value_heads * op.value_width;
  const ValueId x = g.embed(24), a = g.linear(x, op.value_heads), b = g.linear(x, op.value_heads);
  const ValueId gate = g.linear(x, width), mixed = convolve(g, g.linear(x, 2 * op.key_heads * op.key_width + width), 4);
  return g.compute(kMultiply, {g.norm(g.add(op, {mixed, a, b}), op.value_width), g.compute(kSigmoid, {gate})});
}

Graph hybrid() {
  return build([](SeededGraph& g) {
    const ValueId layer = g.rope(delta_layer(g, {0, 1, 20, 3, 32}), 32);
    return g.compute(kAdd, {g.compute(kAdd, {layer, delta_rule(g, {0, 1, 32, 2, 48})}), scan(g, 96, 3, 1, 16)});
  });
}

TEST_P(Recurrences, ConvolutionsMatch) {
  for (const int taps : {1, 3, 7})
    EXPECT_LT(error([&](SeededGraph& g) { return convolve(g, g.embed(301), taps); }), kExact);
}

TEST_P(Recurrences, TheDeltaRuleMatches) {
  EXPECT_LT(error([](SeededGraph& g) { return delta_rule(g, {0, 2, 128, 4, 128}); }), kExact);
  EXPECT_LT(error([](SeededGraph& g) { return delta_rule(g, {0, 2, 20, 6, 35, true}); }), kExact);
}

TEST_P(Recurrences, WholeDeltaLayersMatch) {
  for (const DeltaRule& op : {DeltaRule{0, 1, 128, 1, 128}, {0, 2, 40, 6, 34, true}, {0, 1, 136, 2, 16}}) {
    EXPECT_LT(error([&](SeededGraph& g) { return g.rope(delta_layer(g, op), op.value_width); }), kExact)
        << op.key_width;
  }
}

TEST_P(Recurrences, BothOfMambasScansMatch) {
  EXPECT_LT(error([](SeededGraph& g) { return scan(g, 75, 75, 1, 16); }), kExact);
  EXPECT_LT(error([](SeededGraph& g) { return scan(g, 120, 6, 2, 50); }), kExact);
}

TEST_P(Recurrences, SequencesKeepTheirOwnStatesWhichCanBeCopiedAndRestarted) {
  const auto script = [](Driver driver) {
    driver.feed({{0, 2}, {9, 70}, {4, 5}});
    driver.copy(9, 3);
    driver.restart(4);
    driver.feed({{9, 1, Run::Kind::kGenerated}, {4, 1, Run::Kind::kGenerated}, {0, 1}});
    return driver.feed({{3, 2, Run::Kind::kGenerated}, {9, 1, Run::Kind::kGenerated}, {4, 9}, {0, 3}});
  };
  EXPECT_LT(relative_error(script({GetParam(), hybrid()}), script({"reference", hybrid()}), 96), kExact);
}

TEST_P(Recurrences, AGeneratedRowsBitsDoNotDependOnItsRun) {
  const std::vector<float> together = Driver(GetParam(), hybrid()).feed({{0, 9, Run::Kind::kGenerated}});
  EXPECT_TRUE(together == Driver(GetParam(), hybrid()).outputs(0, 1, 9));
}

TEST_P(Recurrences, WrittenRecurrencesAndGeneralAttentionMatch) {
  const auto script = [](const std::string& device) {
    Driver driver(device, unusual_graph(), {.cache_type = CacheType::kF32});
    std::vector<float> values = driver.outputs(140, 101, 3);
    std::ranges::copy(driver.feed({{0, 2, Run::Kind::kGenerated}, {1, 9}, {2, 70}}), std::back_inserter(values));
    return values;
  };
  EXPECT_LT(relative_error(script(GetParam()), script("reference"), 48), kExact);
}

TEST_P(Recurrences, RowsMayHaveSeveralPositionsAndBeStretched) {
  const Graph graph = build([](SeededGraph& g) {
    const Rope rope{{8, {1, 0.5F, 0.1F}, {0, 2, 1}, false, 1, {0.3F, 0.2F, 0.01F}}};
    const ValueId types = g.add(Embed{g.matrix(g.random_tensor(kF32, {9, 16}, 1)), Embed::Index::kPosition, 1, 1}, {});
    const Attention attention{.cache = g.cache({2, 8, 8}), .heads = 2};
    const ValueId y = g.add(attention, {g.add(rope, {g.embed(16)}), g.add(rope, {g.embed(16)}), types});
    return g.add(rope, {y});
  });
  const auto script = [&](const std::string& device) {
    Driver driver(device, graph, {.cache_type = CacheType::kF32});
    Step step = driver.next_step({{0, 3, Run::Kind::kGenerated}, {1, 3, Run::Kind::kGenerated}, {2, 20}, {3, 20}});
    step.runs[1].stretched = step.runs[2].stretched = true;
    for (Row& row : step.rows) row.positions = {row.positions[0] + 5, row.positions[0] % 9, row.positions[0] / 2, 0};
    return driver.run(step).values;
  };
  EXPECT_LT(relative_error(script(GetParam()), script("reference"), 16), kExact);
}

}  // namespace
}  // namespace ingot::testing
