// Where weights are kept, and which device runs a layer, changes no result.
#include <filesystem>
#include <fstream>

#include "base/format.h"
#include "base/memory.h"
#include "engine/memory_plan.h"
#include "graph/split.h"
#include "support/backend_test.h"

namespace ingot::testing {
namespace {

INGOT_BACKEND_SUITE(Placement);

ValueId mixtures(SeededGraph& g) {
  ValueId x = g.embed(256);
  for (int layer = 0; layer < 3; ++layer) {
    const auto stack = [&](const StorageType& type, int outputs) {
      return Linear::Segment{g.matrix(g.random_tensor(type, {8, outputs, 256}))};
    };
    const Experts op{
        .up = {stack(kQ4_K, 256)}, .activation = {{{.op = Term::Op::kResult, .index = 0}}}, .down = stack(kQ6_K, 256)};
    x = g.norm(g.add(op, {x, g.add(Route{.count = 2}, {g.linear(x, 8)})}));
  }
  return g.linear(x, 301, kQ8_0);
}

TEST(WeightLimit, WeightsThatStayInTheFileGiveTheSameBits) {
  for (const Graph& graph : {build(mixtures), build([](SeededGraph& g) { return g.decoder({.type = &kQ4_K}); })}) {
    const std::vector<float> resident = Driver("cpu", graph).outputs(40, 30, 30);
    const int64_t whole = footprint_on("cpu", graph, {}).weights;
    for (const int64_t limit : {int64_t{0}, whole / 10, whole / 2})
      EXPECT_TRUE(Driver("cpu", graph, {.threads = 2, .weight_limit = limit}).outputs(40, 30, 30) == resident) << limit;
  }
}

TEST(WeightLimit, ExpertsThatWereUsedLatelyAreNotReadAgain) {
  Graph graph = build(mixtures);
  int reads = 0;
  for (Tensor& weight : graph.weights) {
    if (weight.shape.size() < 3) continue;
    weight.read_rows = [&reads, read = weight.read_rows](int64_t row, std::span<std::byte> out) {
      ++reads, read(row, out);
    };
  }
  Driver driver("cpu", graph, {.threads = 1, .weight_limit = footprint_on("cpu", graph, {}).weights / 2});
  EXPECT_EQ(reads, 0);
  driver.outputs(0, 1, 20);
  driver.undo(0, 1);
  const int before = reads;
  driver.outputs(0, 1, 1);
  EXPECT_GT(before, 0);
  EXPECT_EQ(reads, before);
}

TEST_P(Placement, TheFirstLayersMayRunOnTheCpu) {
  const Graph graph = build([](SeededGraph& g) { return g.decoder({.layers = 3, .window = 40, .convolves = true}); });
  const std::vector<float> expected = Driver("reference", graph, {.cache_type = CacheType::kF32}).outputs(70, 50, 3);
  const std::vector<int> cuts = cut_points(graph);
  ASSERT_GE(cuts.size(), 4);
  for (const int cut : {cuts.front(), cuts[1], cuts.back()}) {
    Driver split(GetParam(), graph, {.cache_type = CacheType::kF32, .host_nodes = cut});
    EXPECT_LT(relative_error(split.outputs(70, 50, 3), expected, kSeededVocabulary), kExact) << cut;
  }
}

TEST_P(Placement, AStepReturnsTheHiddenValueOfEveryRow) {
  SeededGraph g;
  const ValueId hidden = g.norm(g.linear(g.embed(50), 70)), output = g.linear(hidden, 20);
  const Graph graph = std::move(g).finish(output, hidden);
  const auto script = [&](const std::string& device) {
    Driver driver(device, graph);
    return driver.run(driver.next_step({{0, 2, Run::Kind::kGenerated}, {1, 9, Run::Kind::kPrompt, 0}})).hidden;
  };
  EXPECT_EQ(script("reference").size(), 11 * 70);
  EXPECT_LT(relative_error(script(GetParam()), script("reference"), 70), kExact);
}

TEST(MemoryPlan, AGpuTakesAsManyLayersAsItCanHold) {
  const Blueprint model{.graph = build([](SeededGraph& g) { return g.decoder({.type = &kQ8_0, .layers = 20}); }),
                        .vocabulary = kSeededVocabulary,
                        .max_context = 256};
  const EngineOptions options{.device = "cuda", .cache_type = CacheType::kF16};
  const int64_t enough = memory_for(model, options), weights = weight_bytes(model.graph);
  EXPECT_EQ(plan_memory(model, options, {enough, 0}).backend.host_nodes, 0);
  const MemoryPlan plan = plan_memory(model, options, {enough - weights / 2, int64_t{1} << 30});
  EXPECT_GT(plan.host.weights, weights / 10);
  EXPECT_LT(plan.host.weights, weights / 2);
  EXPECT_NEAR(plan.device.weights + plan.host.weights, weights, weights * 0.05);
}

TEST(MemoryPlan, FreeMemoryIsTheLeastOfTheMachinesAndItsControlGroups) {
  const auto root = std::filesystem::path(::testing::TempDir()) / formatted("ingot-root-{}", getpid());
  const auto put = [&](const char* name, const char* text) {
    create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
    return available_memory_bytes(root.c_str());
  };
  EXPECT_EQ(put("proc/meminfo", "MemTotal: 99 kB\nMemAvailable: 10 kB\n"), 10240);
  put("proc/self/cgroup", "4:memory:/old/job\n0::/new/job\n");
  EXPECT_EQ(put("sys/fs/cgroup/new/job/memory.max", "max\n"), 10240);
  put("sys/fs/cgroup/new/memory.stat", "anon 1000\nfile 5000\n");
  EXPECT_EQ(put("sys/fs/cgroup/new/memory.max", "9000\n"), 8000);
  put("sys/fs/cgroup/memory/old/job/memory.stat", "rss 7\ntotal_rss 500\n");
  EXPECT_EQ(put("sys/fs/cgroup/memory/old/job/memory.limit_in_bytes", "7000\n"), 6500);
  remove_all(root);
}

}  // namespace
}  // namespace ingot::testing
