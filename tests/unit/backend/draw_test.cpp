#include "backend/draw.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

namespace ingot {
namespace {

// Five tokens, far apart in a vocabulary whose others are all but impossible.
const std::vector<Token> kTokens = {700, 3, 64, 999, 320};
const std::vector<double> kChances = {0.4, 0.3, 0.15, 0.1, 0.05};

void expect_frequencies(const Draw& draw, const std::vector<double>& weights) {
  constexpr int kDraws = 20'000;
  std::vector<float> logits(1000, -30);
  for (size_t i = 0; i < kTokens.size(); ++i) logits[kTokens[i]] = std::log(kChances[i]) + 7;
  std::vector<int> counts(logits.size());
  for (int index = 0; index < kDraws; ++index) ++counts[draw_token(logits, draw, index)];
  double total = 0;
  for (const double weight : weights) total += weight;
  for (size_t i = 0; i < kTokens.size(); ++i) {
    const double p = i < weights.size() ? weights[i] / total : 0;
    EXPECT_NEAR(counts[kTokens[i]], p * kDraws, 4 * std::sqrt(p * (1 - p) * kDraws)) << "rank " << i;
  }
}

TEST(Draw, FollowsTheSoftmax) { expect_frequencies({.temperature = 1}, kChances); }
TEST(Draw, HalfTheTemperatureSquaresTheOdds) { expect_frequencies({.temperature = 0.5F}, {64, 36, 9, 4, 1}); }
TEST(Draw, NoTemperatureTakesTheBest) { expect_frequencies({}, {1}); }
TEST(Draw, TopKKeepsK) { expect_frequencies({.temperature = 1, .top_k = 2}, {4, 3}); }
TEST(Draw, TopPKeepsTheTokenThatCrossesP) { expect_frequencies({.temperature = 1, .top_p = 0.75F}, {8, 6, 3}); }
TEST(Draw, TopPCountsOnlyWhatTopKKept) { expect_frequencies({.temperature = 1, .top_k = 3, .top_p = 0.75F}, {4, 3}); }
TEST(Draw, MinPIsRelativeToTheBest) { expect_frequencies({.temperature = 1, .min_p = 0.2F}, {8, 6, 3, 2}); }

// The definition in draw.h, by sorting. The logits have no ties.
Token draw_by_sorting(const std::vector<float>& logits, const Draw& draw, int index) {
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](Token token) { return logits[token]; });
  if (draw.top_k > 0) order.resize(draw.top_k);
  const auto score = [&](Token token) { return (logits[token] - logits[order[0]]) / draw.temperature; };
  double total = 0, above = 0;
  for (const Token token : order) total += std::exp(score(token));
  std::pair<float, Token> winner = {-1e9F, 0};
  for (const Token token : order) {
    if (above >= draw.top_p * total || std::exp(score(token)) < draw.min_p) break;
    above += std::exp(score(token));
    winner = std::max(winner, {score(token) + gumbel_noise(draw.seed, index, token), token});
  }
  return winner.second;
}

TEST(Draw, ShortcutsNeverChangeTheToken) {
  std::mt19937 random(1);
  for (int index = 0; index < 600; ++index) {
    std::vector<float> logits(700);
    std::ranges::generate(logits, [&] { return std::normal_distribution<float>(0, 1 + index % 4)(random); });
    const Draw draw{.temperature = 0.5F * (1 + random() % 4),
                    .top_k = std::array{0, 5, 300}[random() % 3],
                    .top_p = std::array{1.0F, 0.9F, 0.3F}[random() % 3],
                    .min_p = std::array{0.0F, 0.02F}[random() % 2],
                    .seed = random()};
    ASSERT_EQ(draw_token(logits, draw, index), draw_by_sorting(logits, draw, index)) << index;
  }
}

TEST(Draw, BrokenLogitsGiveNoToken) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const float broken : {std::nanf(""), kInfinity}) {
    for (const int at : {0, 70, 99}) {
      std::vector<float> logits(100);
      logits[at] = broken;
      EXPECT_EQ(draw_token(logits, {}, 0), kNoToken) << broken << " at " << at;
    }
  }
  EXPECT_EQ(draw_token(std::vector(100, -kInfinity), {}, 0), kNoToken);
}

}  // namespace
}  // namespace ingot
