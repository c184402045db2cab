#include "graph/fusion.h"

#include <set>

#include <gtest/gtest.h>

#include "graph/buffers.h"
#include "support/seeded_graph.h"

namespace ingot::testing {
namespace {

std::vector<std::string> fused_plan(const Recipe& recipe) {
  Graph graph = build(recipe);
  fuse(graph);
  std::vector<std::string> lines;
  lines.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) lines.push_back(describe(graph, node));
  return lines;
}

TEST(Fusion, ALayerIsFiveNodesAndTheLastRunsItsTailOnSelectedRows) {
  const std::vector<std::string> expected = {
      "embed 256",
      "norm, linear 256 > 256 F32 | 128 F32 | 128 F32",
      "norm, rope, attention 4 / 2 x 64",
      "select_rows 256",
      "select_rows 256",
      "linear 256 > 256 F32, input1 + result0",
      "norm, linear 256 > 512 F32 | 512 F32, (result0 * sigmoid(result0)) * result1",
      "linear 512 > 256 F32, input1 + result0",
      "norm, linear 256 > 301 F32",
  };
  EXPECT_EQ(fused_plan([](SeededGraph& g) { return g.decoder({.layers = 1}); }), expected);
}

TEST(Fusion, AValueWithTwoReadersIsStillMade) {
  const Recipe recipe = [](SeededGraph& g) {
    const ValueId shared = g.linear(g.embed(8), 8);
    return g.compute(Term::Op::kAdd, {g.compute(Term::Op::kTanh, {shared}), g.linear(shared, 8)});
  };
  const std::vector<std::string> plan = fused_plan(recipe);
  EXPECT_EQ(std::vector(plan.begin() + 2, plan.end()),
            (std::vector<std::string>{"linear 8 > 8 F32", "linear 8 > 8 F32, tanh(input1) + result0"}));
}

TEST(Buffers, DepthCostsNoMoreBuffersAndNoNodeOverwritesItsInput) {
  const auto buffers = [](int layers) {
    Graph graph = build([&](SeededGraph& g) { return g.decoder({.width = 16, .layers = layers, .hidden = 32}); });
    fuse(graph);
    const BufferPlan plan = plan_buffers(graph);
    for (const Node& node : graph.nodes) {
      std::set<int> used;
      for (const ValueId input : node.inputs) used.insert(plan.buffer_of[input]);
      for (const ValueId output : node.outputs) EXPECT_TRUE(used.insert(plan.buffer_of[output]).second);
    }
    return plan.buffers.size();
  };
  EXPECT_EQ(buffers(3), buffers(9));
}

}  // namespace
}  // namespace ingot::testing
