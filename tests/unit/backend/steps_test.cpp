// What a step may hold, and what may not change a row's bits.
#include <cmath>

#include "support/backend_test.h"

namespace ingot::testing {
namespace {

constexpr Run::Kind kGenerated = Run::Kind::kGenerated, kPrompt = Run::Kind::kPrompt;

INGOT_BACKEND_SUITE(Steps);

Graph decoder(const StorageType& type) {
  return build([&](SeededGraph& g) { return g.decoder({.type = &type, .window = 70}); });
}

// The same steps on the device and on the reference.
double error_of(const std::string& device, const std::function<std::vector<float>(Driver&)>& script) {
  const Graph graph = decoder(kF32);
  Driver actual(device, graph, {.cache_type = CacheType::kF32});
  Driver expected("reference", graph, {.cache_type = CacheType::kF32});
  return relative_error(script(actual), script(expected), kSeededVocabulary);
}

TEST_P(Steps, PromptsAndDecodesMixInOneStep) {
  const auto script = [](Driver& driver) {
    driver.feed({{0, 70, kPrompt, 0}, {5, 3, kPrompt, 0}, {2, 63, kPrompt, 0}});
    return driver.feed({{5, 1, kGenerated}, {2, 3, kGenerated, 2}, {0, 20, kPrompt, 1}, {1, 9, kPrompt, 0}, {3, 5}});
  };
  EXPECT_LT(error_of(GetParam(), script), kExact);
}

TEST_P(Steps, RowsMayBringEmbeddingsAndAttendAhead) {
  const auto script = [](Driver& driver) {
    Step step = driver.next_step({{0, 90}});
    for (int row = 10; row < 80; ++row) {
      step.rows[row].token = Row::kEmbedded;
      step.rows[row].visible_end = 80;
      for (int i = 0; i < DecoderShape{}.width; ++i) step.embeddings.push_back(std::sin(row * 0.37F * i));
    }
    return driver.run(step).values;
  };
  EXPECT_LT(error_of(GetParam(), script), kExact);
}

TEST_P(Steps, AGeneratedRowsBitsDoNotDependOnItsBatch) {
  for (const StorageType* type : {&kQ4_K, &kBF16}) {
    const Graph graph = decoder(*type);
    const std::vector<float> alone = Driver(GetParam(), graph).outputs(62, 62, 4);
    Driver crowded(GetParam(), graph);
    std::vector<float> together = crowded.feed({{0, 62}});
    std::vector<Driver::Feed> feeds;
    for (int other = 1; other < 20; ++other) {
      crowded.feed({{other, other * 5, kPrompt, 0}});
      feeds.push_back({other, 1, kGenerated, 0});
    }
    feeds.insert(feeds.begin() + 7, {0, 4, kGenerated});
    feeds.push_back({20, 33, kPrompt, 0});
    std::ranges::copy(crowded.feed(feeds), std::back_inserter(together));
    EXPECT_TRUE(alone == together) << type->name;
  }
}

TEST_P(Steps, UndoneRowsLeaveNoTrace) {
  const Graph graph = decoder(kQ8_0);
  Driver plain(GetParam(), graph), undone(GetParam(), graph);
  plain.outputs(60, 60, 2);
  undone.outputs(60, 60, 0);
  Step drafts = undone.next_step({{0, 7, kGenerated}});
  for (int row = 2; row < 7; ++row) drafts.rows[row].token = 1;
  undone.run(drafts);
  undone.undo(0, 5);
  EXPECT_TRUE(plain.outputs(0, 1, 3) == undone.outputs(0, 1, 3));
}

TEST_P(Steps, DrawsAreTheHostsFromTheSameLogits) {
  const Graph graph = decoder(kQ4_0);
  Driver logits(GetParam(), graph), tokens(GetParam(), graph);
  const std::vector<Draw> draws = {{}, {1}, {0.7F, 20}, {1.5F, 0, 0.6F}, {1, 0, 1, 0.2F}, {2, 50, 0.9F, 0.05F}};
  for (int index = 0; index < 60; ++index) {
    Draw draw = draws[index % draws.size()];
    draw.seed = index / 7;
    const Run::Kind kind = index < 12 ? kPrompt : kGenerated;
    const Token expected = draw_token(logits.feed({{0, 1, kind}}), draw, index);
    EXPECT_EQ(tokens.run(tokens.next_step({{0, 1, kind, 1, draw}})).tokens, std::vector{expected}) << index;
  }
}

TEST_P(Steps, AStepMayTakeTheTokenThatAnUncollectedOneDraws) {
  const Graph graph = decoder(kQ4_0);
  Driver waiting(GetParam(), graph), eager(GetParam(), graph);
  if (eager.backend().traits().steps_in_flight == 1) GTEST_SKIP() << "this backend has one step in flight";
  const auto next = [](Driver& driver, Token token) {
    Step step = driver.next_step({{3, 1, kGenerated, 1, Draw{.temperature = 1}}});
    step.rows[0].token = token;
    return step;
  };
  Token token = 5;
  eager.backend().submit(next(eager, token));
  for (int index = 0; index < 70; ++index) {
    token = waiting.run(next(waiting, token)).tokens[0];
    eager.backend().submit(next(eager, Row::kLastDrawn));
    ASSERT_EQ(eager.backend().collect().tokens[0], token) << index;
  }
  eager.backend().collect();
}

TEST_P(Steps, NanSurvivesQuantisingAndGivesNoToken) {
  const Graph graph = decoder(kQ4_K);
  for (const Run::Kind kind : {kPrompt, kGenerated}) {
    Driver driver(GetParam(), graph);
    Step step = driver.next_step({{0, 1, kind, 1, Draw{}}});
    step.rows[0].token = Row::kEmbedded;
    step.embeddings.assign(DecoderShape{}.width, 1);
    step.embeddings[17] = std::nanf("");
    EXPECT_EQ(driver.run(step).tokens, std::vector{kNoToken});

    // The pages that it spoilt serve the next sequence as if new.
    driver.restart(0);
    EXPECT_TRUE(driver.outputs(3, 3, 1) == Driver(GetParam(), graph).outputs(3, 3, 1));
  }
}

}  // namespace
}  // namespace ingot::testing
