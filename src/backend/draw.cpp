#include "backend/draw.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numbers>
#include <optional>
#include <vector>

namespace ingot {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// The noise lies between -2.82 and 16.64, so a token this many temperatures below the best can never win.
constexpr float kNoiseRange = 19.5F;
// Logits are scanned in blocks, whose maxima let every later pass skip nearly all of them.
constexpr size_t kBlock = 64;

// NaN for a block with a NaN or +infinity. Sixteen independent lanes, so that the compiler vectorises it.
float block_maximum(std::span<const float> block) {
  constexpr size_t kLanes = 16;
  std::array<float, kLanes> highest;
  std::array<int32_t, kLanes> finite;
  highest.fill(-kInfinity);
  finite.fill(-1);
  const auto take = [&](size_t lane, float logit) {
    highest[lane] = logit > highest[lane] ? logit : highest[lane];
    finite[lane] &= logit < kInfinity ? -1 : 0;
  };
  size_t at = 0;
  for (; at + kLanes <= block.size(); at += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) take(lane, block[at + lane]);
  }
  for (; at < block.size(); ++at) take(0, block[at]);
  return std::ranges::max(finite) == 0 ? std::numeric_limits<float>::quiet_NaN() : std::ranges::max(highest);
}

// Each filter keeps the tokens at or above some logit, which is its floor.
class Logits {
 public:
  Logits(std::span<const float> values, std::vector<float> maxima, const Draw& draw)
      : values_(values), maxima_(std::move(maxima)), draw_(draw) {}

  // Draws among all that the other filters keep, and if top_p drops the winner, again among those above it. The noise
  // stays the same, so that finds the winner of what top_p keeps, and seldom needs the mass of the long tail.
  Token draw(int32_t index) const {
    if (draw_.temperature == 0) return first_best();
    // What lies below `reach` cannot win, and is too slight to move top_p: under 4e-9 of the best, each.
    const float reach = best_ - kNoiseRange * draw_.temperature;
    const float kept = std::max(reach, top_k_floor());
    float floor = std::max(kept, draw_.min_p > 0 ? best_ + draw_.temperature * std::log(draw_.min_p) : -kInfinity);
    for (std::optional<double> total;;) {
      const Token token = winner(floor, index);
      if (draw_.top_p >= 1 || values_[token] == best_) return token;
      floor = std::nextafter(values_[token], kInfinity);
      const double needed = mass(floor) / draw_.top_p;
      if (!total && needed < mass(std::max(kept, floor - kNeighbours * draw_.temperature))) return token;
      if (!total) total = mass(kept);
      if (needed < *total) return token;
    }
  }

 private:
  template <typename Visit>
  void for_each_block(float floor, const Visit& visit) const {
    for (size_t block = 0; block < maxima_.size(); ++block) {
      if (maxima_[block] >= floor)
        visit(maxima_[block], block * kBlock, std::min(values_.size(), (block + 1) * kBlock));
    }
  }

  template <typename Visit>
  void for_each_logit(float floor, const Visit& visit) const {
    for_each_block(floor, [&](float /*maximum*/, Token first, Token end) {
      for (const float logit : values_.subspan(first, end - first)) {
        if (logit >= floor) visit(logit);
      }
    });
  }

  Token first_best() const {
    const size_t block = std::ranges::find(maxima_, best_) - maxima_.begin();
    return std::ranges::find(values_.subspan(block * kBlock), best_) - values_.begin();
  }

  // At least k logits reach the kth highest of the blocks' maxima.
  float top_k_floor() const {
    const auto kth_highest = [&](std::vector<float> values) {
      if (draw_.top_k > values.size()) return -kInfinity;
      std::ranges::nth_element(values, values.begin() + draw_.top_k - 1, std::greater());
      return values[draw_.top_k - 1];
    };
    if (draw_.top_k <= 0) return -kInfinity;
    std::vector<float> candidates;
    for_each_logit(kth_highest(maxima_), [&](float logit) { candidates.push_back(logit); });
    return kth_highest(std::move(candidates));
  }

  double mass(float floor) const {
    double sum = 0;
    for_each_logit(floor, [&](float logit) { sum += std::exp(score(logit)); });
    return sum;
  }

  // Bits with n leading ones give a noise under (n + 1) ln 2, so nearly every token loses without its logarithms.
  Token winner(float floor, int32_t index) const {
    const auto entry = [&](Token token) {
      return std::pair{score(values_[token]) + gumbel_noise(draw_.seed, index, token), -token};
    };
    std::pair<float, Token> leader = entry(first_best());
    for_each_block(floor, [&](float maximum, Token first, Token end) {
      const float noise_needed = leader.first - score(maximum) - kRoundingMargin;
      const int ones_needed = std::clamp(noise_needed / std::numbers::ln2_v<float>, 0.0F, 63.0F);
      const uint64_t least_bits = ~(~uint64_t{0} >> ones_needed);
      for (Token token = first; token < end; ++token) {
        if (noise_bits(draw_.seed, index, token) >= least_bits && values_[token] >= floor) [[unlikely]] {
          leader = std::max(leader, entry(token));
        }
      }
    });
    return -leader.second;
  }

  float score(float logit) const { return (logit - best_) / draw_.temperature; }

  static constexpr float kNeighbours = 4, kRoundingMargin = 0.01F;  // in temperatures

  std::span<const float> values_;
  std::vector<float> maxima_;
  const Draw& draw_;
  float best_ = std::ranges::max(maxima_);
};

}  // namespace

Token draw_token(std::span<const float> logits, const Draw& draw, int32_t index) {
  std::vector<float> maxima;
  for (size_t at = 0; at < logits.size(); at += kBlock) {
    maxima.push_back(block_maximum(logits.subspan(at, std::min(kBlock, logits.size() - at))));
    if (std::isnan(maxima.back())) return kNoToken;
  }
  if (std::ranges::max(maxima) == -kInfinity) return kNoToken;
  return Logits(logits, std::move(maxima), draw).draw(index);
}

}  // namespace ingot
