#include "backend/cache_codec.h"

#include <bit>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "graph/graph.h"

namespace ingot {
namespace {

TEST(CacheCodec, MixingMultipliesEachBlockByAHadamardMatrix) {
  for (unsigned column = 0; column < 24; ++column) {
    std::vector<float> head(24);
    head[column] = 1;
    mix_head(head);
    for (unsigned i = 0; i < 24; ++i) {
      const double sign = std::popcount(i & column & 7) % 2 == 0 ? 1 : -1;
      EXPECT_NEAR(head[i], i / 8 == column / 8 ? sign / std::sqrt(8) : 0, 1e-6);
    }
  }
}

// The error's share of the energy, for keys with a bell curve.
double rounding_error(CacheType type) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  double error = 0, energy = 0;
  for (int token = 0; token < 500; ++token) {
    std::vector<float> key(128);
    for (float& value : key) value = normal(random);
    std::vector<float> rounded = key;
    round_head({1, 128, 128}, type, true, rounded);
    for (size_t i = 0; i < key.size(); ++i) error += std::pow(rounded[i] - key[i], 2), energy += key[i] * key[i];
  }
  return error / energy;
}

// Even steps up to the largest of 32, which is about 2.35 deviations, cost step^2 / 12.
TEST(CacheCodec, RoundingLosesNoMoreThanEvenStepsWould) {
  EXPECT_LT(rounding_error(CacheType::kQ8), std::pow(2.35 / 126, 2) / 12 * 1.05);
  EXPECT_LT(rounding_error(CacheType::kQ4), std::pow(2.35 / 8, 2) / 12);
}

TEST(CacheCodec, ZeroStaysZeroAndInfinitySpreadsAsNan) {
  for (const CacheType type : {CacheType::kQ8, CacheType::kQ4}) {
    std::vector<float> head(32);
    round_head({1, 32, 32}, type, false, head);
    EXPECT_EQ(head, std::vector<float>(32));
    head[3] = INFINITY;
    round_head({1, 32, 32}, type, false, head);
    EXPECT_TRUE(std::isnan(head[20]));
  }
}

}  // namespace
}  // namespace ingot
