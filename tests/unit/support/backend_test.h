// A fixture that runs a test on each tuned backend, and skips where the machine lacks its device.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include <gtest/gtest.h>

#include "backend/devices.h"
#include "support/driver.h"
#include "support/seeded_graph.h"

namespace ingot::testing {

// Bounds on relative_error. With F32 weights and an f32 cache, only the order of sums may differ, or at most a GPU's
// split of an f32 into two narrower floats.
constexpr double kExact = 2e-4;
// Rounding a normal group of 32 to int8 costs 0.6%; rounding both sides to bf16, 0.3%. The worst row has a few times
// that, and a whole decoder has it at each of its products.
constexpr double kOneRounding = 0.015;
constexpr double kManyRoundings = 0.05;

class BackendTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    for (const Device& device : list_devices()) {
      if (device.name != GetParam()) continue;
      if (!device.usable) GTEST_SKIP() << device.description;
      if (is_software(device) && compiles_much() && std::getenv("INGOT_SLOW_TESTS") == nullptr)
        GTEST_SKIP() << "set INGOT_SLOW_TESTS=1 to run it on a software adapter";
    }
  }

  static bool is_software(const Device& device) { return device.description.find("in software") != std::string::npos; }

  static bool compiles_much() {
    const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
    const std::string name = std::string(test.test_suite_name()) + "." + test.name();
    return std::ranges::any_of(
        std::array{"Adapters.", "Engines.", "Large.", "Ops.Decoders", "Steps.AGeneratedRowsBits", "Steps.Undone"},
        [&](const char* prefix) { return name.starts_with(prefix); });
  }

  // Against the reference, over prompt rows that cross pages, in steps of odd sizes, and then generated rows.
  static double error(const Recipe& recipe, CacheType cache_type = CacheType::kF32, int prompt = 150) {
    const Graph graph = build(recipe);
    const auto outputs = [&](const std::string& device) {
      return Driver(device, graph, {.cache_type = cache_type}).outputs(prompt, 101, 3);
    };
    return relative_error(outputs(GetParam()), outputs("reference"), graph.output_width());
  }
};

inline std::vector<std::string> tuned_devices() {
  std::vector<std::string> names;
  for (const Device& device : list_devices()) {
    if (device.name != "reference") names.push_back(device.name);
  }
  return names;
}

#define INGOT_BACKEND_SUITE(Suite)                                    \
  using Suite = BackendTest; /* NOLINT(bugprone-macro-parentheses) */ \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);               \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(tuned_devices()), [](const auto& info) { return info.param; })

}  // namespace ingot::testing
