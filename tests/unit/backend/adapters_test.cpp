// Runs with different adapters share a step.
#include <algorithm>

#include "support/backend_test.h"

namespace ingot::testing {
namespace {

INGOT_BACKEND_SUITE(Adapters);

std::vector<float> mixed_outputs(const std::string& device, const Graph& graph, const std::vector<int>& sequences) {
  const std::vector<std::vector<AdapterChoice>> choices = {{{2, 0.5F}}, {}, {{0, 1}, {1, -2}}, {{1, 1}}};
  Driver driver(device, graph, {.cache_type = CacheType::kF32});
  std::vector<float> values;
  for (const auto& [count, kind] : {std::pair(70, Run::Kind::kPrompt), {1, Run::Kind::kGenerated}}) {
    std::vector<Driver::Feed> feeds(sequences.size());
    std::ranges::transform(sequences, feeds.begin(),
                           [&](int sequence) { return Driver::Feed{sequence, count, kind, 1}; });
    Step step = driver.next_step(feeds);
    for (Run& run : step.runs) run.adapters = choices[run.sequence];
    std::ranges::copy(driver.run(step).values, std::back_inserter(values));
  }
  return values;
}

TEST_P(Adapters, EachRunGetsItsOwnAndItsBitsDoNotDependOnTheOthers) {
  for (const StorageType* type : {&kF32, &kQ8_0}) {
    const Graph graph =
        with_seeded_adapters(build([&](SeededGraph& g) { return g.decoder({.type = type, .layers = 1}); }), 3);
    const std::vector<float> together = mixed_outputs(GetParam(), graph, {0, 1, 2, 3});
    EXPECT_LT(relative_error(together, mixed_outputs("reference", graph, {0, 1, 2, 3}), kSeededVocabulary),
              type == &kF32 ? kExact : kManyRoundings);
    for (const int sequence : {1, 3}) {
      const std::vector<float> alone = mixed_outputs(GetParam(), graph, {sequence});
      const auto row = [](std::span<const float> rows, int index) {
        return rows.subspan(index * kSeededVocabulary, kSeededVocabulary);
      };
      EXPECT_LT(relative_error(row(alone, 1), row(together, 4 + sequence), kSeededVocabulary),
                GetParam() == "cpu" ? 1e-30 : kManyRoundings);
    }
  }
}

}  // namespace
}  // namespace ingot::testing
