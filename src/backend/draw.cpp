#include "backend/draw.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <vector>

namespace ingot {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// The noise lies between -2.82 and 16.64, so a token this many temperatures below the best can never win.
constexpr float kNoiseRange = 19.5F;
// Logits are scanned in blocks, whose maxima let every later pass skip nearly all of them.
constexpr size_t kBlock = 64;

struct Candidate {
  float logit;
  Token token;
};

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

std::vector<Candidate> at_least(float floor, std::span<const float> logits, const std::vector<float>& maxima) {
  std::vector<Candidate> candidates;
  for (size_t block = 0; block < maxima.size(); ++block) {
    if (maxima[block] < floor) continue;
    for (size_t token = block * kBlock; token < std::min(logits.size(), (block + 1) * kBlock); ++token) {
      if (logits[token] >= floor) candidates.push_back({logits[token], static_cast<Token>(token)});
    }
  }
  return candidates;
}

// At least k logits reach the kth highest of the blocks' maxima.
float top_k_bound(std::vector<float> maxima, int k) {
  if (k <= 0 || k > maxima.size()) return -kInfinity;
  std::ranges::nth_element(maxima, maxima.begin() + k - 1, std::greater());
  return maxima[k - 1];
}

void drop_below(float floor, std::vector<Candidate>& candidates) {
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.logit < floor; });
}

void keep_top_k(int k, std::vector<Candidate>& candidates) {
  if (k <= 0 || k >= candidates.size()) return;
  std::ranges::nth_element(candidates, candidates.begin() + k - 1, std::greater(), &Candidate::logit);
  drop_below(candidates[k - 1].logit, candidates);
}

// A weighted quickselect: linear in the candidates, where a sort would not be.
void keep_top_p(const Draw& draw, float best, std::vector<Candidate>& candidates) {
  const auto mass = [&](std::span<const Candidate> part) {
    double sum = 0;
    for (const Candidate& candidate : part) sum += std::exp((candidate.logit - best) / draw.temperature);
    return sum;
  };
  double wanted = draw.top_p * mass(candidates);
  std::span<Candidate> range = candidates;
  while (range.size() > 1) {
    const size_t half = range.size() / 2;
    std::ranges::nth_element(range, range.begin() + half, std::greater(), &Candidate::logit);
    const double upper = mass(range.first(half));
    if (upper >= wanted) {
      range = range.first(half);
    } else {
      wanted -= upper;
      range = range.subspan(half);
    }
  }
  drop_below(range[0].logit, candidates);
}

}  // namespace

Token draw_token(std::span<const float> logits, const Draw& draw, int32_t index) {
  std::vector<float> maxima;
  for (size_t at = 0; at < logits.size(); at += kBlock) {
    maxima.push_back(block_maximum(logits.subspan(at, std::min(kBlock, logits.size() - at))));
    if (std::isnan(maxima.back())) return kNoToken;
  }
  const float best = std::ranges::max(maxima);
  if (best == -kInfinity) return kNoToken;
  if (draw.temperature == 0) return at_least(best, logits, maxima)[0].token;

  // What lies below `reach` cannot win, and is too slight to move top_p: under 4e-9 of the best, each.
  const float reach = best - kNoiseRange * draw.temperature;
  const float min_p_floor = draw.min_p > 0 ? best + draw.temperature * std::log(draw.min_p) : -kInfinity;
  const float floor = std::max({reach, top_k_bound(maxima, draw.top_k), draw.top_p < 1 ? -kInfinity : min_p_floor});
  std::vector<Candidate> candidates = at_least(floor, logits, maxima);
  keep_top_k(draw.top_k, candidates);
  if (draw.top_p < 1) keep_top_p(draw, best, candidates);
  drop_below(min_p_floor, candidates);

  std::pair<float, Token> winner = {-kInfinity, 0};
  for (const auto& [logit, token] : candidates) {
    winner = std::max(winner, {(logit - best) / draw.temperature + gumbel_noise(draw.seed, index, token), -token});
  }
  return -winner.second;
}

}  // namespace ingot
