// What a model has done, for Prometheus, under vLLM's names so that its dashboards and routers work.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <string>

#include "engine/request.h"

namespace ingot {

class Histogram {
 public:
  void observe(double seconds);
  std::string lines(std::string_view name, std::string_view label) const;

 private:
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,   0.25,
                                         0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 120.0, 600.0};
  mutable std::mutex mutex_;
  std::array<int64_t, kBounds.size() + 1> counts_{};
  double sum_ = 0;
};

// Safe on many threads.
struct Metrics {
  using Count = std::atomic<int64_t>;

  std::string model;
  Count running, waiting, prompt_tokens, cached_tokens, generated_tokens, stopped, cut_short, cancelled, failed, loads;
  Histogram first_token, between_tokens, whole_request;

  // Makes a request count itself. This must outlive it.
  void watch(Request& request);
};

std::string prometheus_text(std::span<const Metrics* const> models);

}  // namespace ingot
