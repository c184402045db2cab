#include "support/driver.h"

#include <cmath>
#include <limits>

#include "backend/devices.h"
#include "support/seeded_graph.h"

namespace ingot::testing {

Driver::Driver(const std::string& device, Graph graph, const BackendOptions& options) {
  add_recent_tiers(graph, options.cache_type);
  windows_ = graph.page_table_windows;
  backend_ = open_backend(device, std::move(graph), options);
}

Step Driver::next_step(const std::vector<Feed>& feeds) {
  Step step;
  for (const Feed& feed : feeds) {
    Sequence& sequence = sequences_[feed.sequence];
    Run run{.sequence = feed.sequence, .kind = feed.kind, .start = sequence.length, .count = feed.count};
    run.outputs = feed.outputs < 0 ? feed.count : feed.outputs;
    run.draw = feed.draw;
    for (int32_t& at = sequence.length; at < run.start + run.count; ++at) {
      const auto token = static_cast<Token>(mix_bits(feed.sequence * 100'000 + at + 1) % kSeededVocabulary);
      step.rows.push_back({.token = token, .positions = {at, at, at, at}, .visible_end = at + 1});
      if (at / kPageTokens == sequence.pages.size()) sequence.pages.push_back(pages_++);
    }
    for (const int window : windows_) {
      std::vector<PageId>& pages = run.pages.emplace_back(sequence.pages);
      pages.resize((sequence.length + kPageTokens - 1) / kPageTokens);
      if (window > 0) std::fill_n(pages.begin(), std::max(0, run.start - window + 1) / kPageTokens, kNoPage);
    }
    step.runs.push_back(std::move(run));
  }
  return step;
}

StepResult Driver::run(const Step& step) {
  backend_->submit(step);
  return backend_->collect();
}

std::vector<float> Driver::outputs(int prompt, int chunk, int generated, int sequence) {
  std::vector<float> all;
  const auto append = [&](const Feed& next) {
    const std::vector<float> values = feed({next});
    all.insert(all.end(), values.begin(), values.end());
  };
  for (int done = 0; done < prompt; done += chunk) append({sequence, std::min(chunk, prompt - done)});
  for (int done = 0; done < generated; ++done) append({sequence, 1, Run::Kind::kGenerated});
  return all;
}

void Driver::copy(int from, int to) {
  backend_->copy_states(from, to);
  sequences_[to].length = sequences_[from].length;
}

double relative_error(std::span<const float> actual, std::span<const float> expected, int width) {
  if (actual.size() != expected.size() || expected.empty()) return std::numeric_limits<double>::infinity();
  double worst = 0, total = 0;
  for (size_t first = 0; first < expected.size(); first += width) {
    double error = 0;
    for (size_t i = first; i < first + width; ++i) {
      error += std::pow(actual[i] - expected[i], 2);
      total += std::pow(expected[i], 2);
    }
    if (std::isnan(error)) return std::numeric_limits<double>::infinity();
    worst = std::max(worst, error);
  }
  return std::sqrt(worst / (total * width / expected.size()));
}

}  // namespace ingot::testing
