// Sizes at which a GPU splits its work, and that the other tests do not reach.
#include <cmath>

#include "support/backend_test.h"

namespace ingot::testing {
namespace {

constexpr Run::Kind kGenerated = Run::Kind::kGenerated, kPrompt = Run::Kind::kPrompt;

// Both sides of a product keep 11 bits, which costs 0.03%. The worst row has a few times that.
constexpr double kHalfRounding = 0.002;

using Large = BackendTest;
INSTANTIATE_TEST_SUITE_P(, Large, ::testing::Values("cuda", "webgpu"), [](const auto& info) { return info.param; });

void append(std::vector<float>& to, const std::vector<float>& values) {
  to.insert(to.end(), values.begin(), values.end());
}

Graph attention(int heads, const CacheSlot& slot) {
  return build([&](SeededGraph& g) {
    const int width = slot.key_width;
    const Attention op{.cache = g.cache(slot), .heads = heads, .scale = 2 / std::sqrt(static_cast<float>(width))};
    return g.add(op, {g.rope(g.embed(heads * width), width), g.rope(g.embed(slot.heads * width), width),
                      g.embed(slot.heads * slot.value_width)});
  });
}

TEST_P(Large, SplitContextsMatchAndKeepTheirBitsInAnyBatch) {
  const auto alone = [](Driver& driver) {
    std::vector<float> outputs = driver.feed({{0, 1278, kPrompt, 300}});
    append(outputs, driver.outputs(0, 1, 4));
    return outputs;
  };
  for (const auto& [heads, slot] :
       {std::pair<int, CacheSlot>(4, {2, 128, 128}), {20, {1, 24, 40, 700}}, {1, {1, 288, 64}}}) {
    const Graph graph = attention(heads, slot);
    Driver single(GetParam(), graph), crowded(GetParam(), graph), reference("reference", graph);
    const std::vector<float> by_itself = alone(single);
    EXPECT_LT(relative_error(by_itself, alone(reference), graph.output_width()), 2 * kHalfRounding)
        << heads << " heads";

    std::vector<float> outputs = crowded.feed({{1, 2500, kPrompt, 0}, {0, 1278, kPrompt, 300}});
    append(outputs, crowded.feed({{1, 1, kGenerated, 0}, {0, 4, kGenerated}}));
    EXPECT_TRUE(outputs == by_itself) << heads << " heads";
  }
}

TEST_P(Large, NormedKeysHaveTheSameBitsAloneAndInARun) {
  const Graph graph = build([](SeededGraph& g) {
    const Attention op{.cache = g.cache({1, 256, 32}), .heads = 2, .scale = 0.1F};
    return g.add(op, {g.embed(512), g.rope(g.norm(g.embed(256)), 256), g.embed(32)});
  });
  const BackendOptions options{.cache_type = CacheType::kF32};
  EXPECT_TRUE(Driver(GetParam(), graph, options).feed({{0, 40, kGenerated}}) ==
              Driver(GetParam(), graph, options).outputs(0, 1, 40));
}

TEST_P(Large, DrawsFromALargeVocabularyAreTheHosts) {
  const Graph graph = build([](SeededGraph& g) { return g.linear(g.embed(32), 151937, kQ8_0); });
  const std::vector<Draw> draws = {
      {}, {1}, {0.7F, 40}, {1, 3000}, {0.3F, 0, 0.9F}, {1, 0, 0.01F}, {1, 0, 1, 0.3F}, {2, 900, 0.5F, 0.05F}};
  Driver logits(GetParam(), graph), tokens(GetParam(), graph);
  for (int index = 0; index < 8 * draws.size(); index += 8) {
    const Draw& draw = draws[index / 8];
    const std::vector<float> rows = logits.feed({{0, 8, kGenerated}});
    std::vector<Token> expected(8);
    for (int row = 0; row < 8; ++row) {
      expected[row] =
          draw_token(std::span(rows).subspan(row * graph.output_width(), graph.output_width()), draw, index + row);
    }
    EXPECT_EQ(tokens.run(tokens.next_step({{0, 8, kGenerated, 8, draw}})).tokens, expected) << "draw " << index / 8;
  }
}

}  // namespace
}  // namespace ingot::testing
