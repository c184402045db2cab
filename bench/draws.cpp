// Times drawing a token from 250,000 logits: a normal tail, under twenty tokens that hold most of the mass.
#include <cstdio>
#include <random>
#include <vector>

#include "backend/draw.h"
#include "base/stopwatch.h"

int main() {
  using ingot::Draw;
  constexpr int kDraws = 500;
  std::mt19937 random(1);
  std::vector<float> logits(250'000);
  for (float& logit : logits) logit = std::normal_distribution<float>(0, 2.5F)(random);
  for (int rank = 0; rank < 20; ++rank) logits[random() % logits.size()] = 18 - 2 * std::log(rank + 1.0F);

  const std::pair<const char*, Draw> cases[] = {
      {"greedy", {}},
      {"temperature 0.7, min-p 0.05", {.temperature = 0.7F, .min_p = 0.05F}},
      {"temperature 0.7, top-k 40, top-p 0.95", {.temperature = 0.7F, .top_k = 40, .top_p = 0.95F}},
      {"temperature 1", {.temperature = 1}},
      {"temperature 1, top-p 0.95", {.temperature = 1, .top_p = 0.95F}},
  };
  for (const auto& [name, draw] : cases) {
    const ingot::Stopwatch clock;
    for (int index = 0; index < kDraws; ++index) ingot::draw_token(logits, draw, index);
    std::printf("%6.0f us  %s\n", clock.seconds() * 1e6 / kDraws, name);
  }
}
