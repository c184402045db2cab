// What only the WebGPU backend has: adapters that lack things, and limits on what they bind.
#include <cstdlib>

#include "backend/webgpu/plan.h"
#include "base/error.h"
#include "support/backend_test.h"

namespace ingot::testing {
namespace {

using enum Term::Op;
constexpr Run::Kind kGenerated = Run::Kind::kGenerated;
const webgpu::Capabilities kLeastLimits{
    .binding_bytes = 128 << 20, .workgroup_bytes = 16 << 10, .workgroup_threads = 256};

class WebGpu : public BackendTest {
 protected:
  void TearDown() override { unsetenv("INGOT_WEBGPU_WITHOUT"); }
  static void without(const char* features) { setenv("INGOT_WEBGPU_WITHOUT", features, 1); }
};

INSTANTIATE_TEST_SUITE_P(, WebGpu, ::testing::Values("webgpu"), [](const auto& info) { return info.param; });

TEST(WebGpuPlan, ALlamaLayerTakesAtMostSixDispatchesForOneToken) {
  const auto dispatches = [](int layers, int context) {
    const webgpu::Program program(build([&](SeededGraph& g) { return g.decoder({.type = &kQ4_K, .layers = layers}); }),
                                  kLeastLimits, CacheType::kF16);
    return plan_pass(program, {.longest = context}).launches.size();
  };
  EXPECT_EQ(dispatches(3, 256) - dispatches(2, 256), 5);
  EXPECT_EQ(dispatches(3, 32768) - dispatches(2, 32768), 6);
}

TEST(WebGpuPlan, Gemma4sWidestHeadsFitTheLeastLimits) {
  const Graph graph = build([](SeededGraph& g) {
    return g.add(Attention{.cache = g.cache({1, 512, 512}), .heads = 1}, {g.embed(512), g.embed(512), g.embed(512)});
  });
  EXPECT_NO_THROW(plan_pass(webgpu::Program(graph, kLeastLimits, CacheType::kF16), {}));
}

TEST_P(WebGpu, AutoNeverPicksASoftwareAdapter) {
  if (std::ranges::none_of(list_devices(), is_software)) GTEST_SKIP() << "the adapter is a GPU";
  EXPECT_NE(choose_device("auto"), "webgpu");
}

TEST_P(WebGpu, AnAdapterWithNoOptionalFeatureMatches) {
  without("f16,subgroups,packed-dot,large-workgroups");
  const DecoderShape shape{.type = &kQ4_K, .layers = 1, .heads = 8, .key_heads = 1, .head_width = 32, .hidden = 256};
  EXPECT_LT(error([&](SeededGraph& g) { return g.decoder(shape); }, CacheType::kF32, 40), kExact);
}

TEST_P(WebGpu, ProductsInF16HaveNoRangeToOverflow) {
  without("packed-dot");
  for (const float deviation : {1e12F, 1e-12F}) {
    const Recipe recipe = [&](SeededGraph& g) {
      const Embed table{.table = g.matrix(g.random_tensor(kF32, {kSeededVocabulary, 512}, deviation))};
      return g.rope(g.linear(g.add(table, {}), 34, kQ6_K), 34);
    };
    EXPECT_LT(error(recipe, CacheType::kF32, 20), 0.003) << deviation;  // 11 bits, rounded about ten times
  }
}

// Buffers then hold 256 KiB, which cuts all of these.
TEST_P(WebGpu, MatricesAndStepsAreCutToWhatItBinds) {
  without("large-buffers");
  const Recipe recipe = [](SeededGraph& g) {
    const ValueId x = g.embed(512);
    const ValueId gated = g.compute(kMultiply, {g.linear(x, 300, kF32, true), g.linear(x, 300, kQ8_0)});
    const Experts experts{.up = {{g.matrix(g.random_tensor(kF32, {7, 50, 300}))}},
                          .activation = {{{.op = kResult, .index = 0}}},
                          .down = {g.matrix(g.random_tensor(kF32, {7, 600, 50}))}};
    return g.add(experts, {gated, g.add(Route{.count = 2}, {g.embed(7)})});
  };
  EXPECT_LT(error(recipe, CacheType::kF32, 120), kExact);
}

TEST_P(WebGpu, PagesAndStatesGoOnInFurtherBuffers) {
  without("large-buffers");
  const Graph graph = build([](SeededGraph& g) {
    const Convolution convolution{.taps = 9, .weight = g.random_vector(2048 * 9)};
    const ValueId x = g.linear(g.add(convolution, {g.embed(2048)}), 16);
    return g.add(Attention{.cache = g.cache({1, 16, 240}), .heads = 1, .scale = 0.5F}, {x, g.embed(16), g.embed(240)});
  });
  const auto script = [&](const std::string& device) {
    Driver driver(device, graph, {.cache_type = CacheType::kF32});
    std::vector<float> values = driver.feed({{0, 300, Run::Kind::kPrompt, 20}, {9, 70}});
    std::ranges::copy(driver.feed({{9, 1, kGenerated}, {0, 1, kGenerated}}), std::back_inserter(values));
    return values;
  };
  EXPECT_LT(relative_error(script("webgpu"), script("reference"), 240), kExact);
}

TEST_P(WebGpu, RowsThatCannotBeCutSayWhatToDo) {
  without("large-buffers");
  Driver driver("webgpu", build([](SeededGraph& g) { return g.embed(1024); }));
  Step step = driver.next_step({{0, 100}});
  for (Row& row : step.rows) row.visible_end = 100;
  try {
    driver.run(step);
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find("--device cpu"), std::string_view::npos) << error.what();
  }
}

}  // namespace
}  // namespace ingot::testing
