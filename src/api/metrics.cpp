#include "api/metrics.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/stopwatch.h"

namespace ingot {

void Histogram::observe(double seconds) {
  const std::scoped_lock lock(mutex_);
  ++counts_[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
  sum_ += seconds;
}

std::string Histogram::lines(std::string_view name, std::string_view label) const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  int64_t count = 0;
  for (size_t i = 0; i < counts_.size(); ++i) {
    count += counts_[i];
    const std::string bound = i < kBounds.size() ? formatted("{}", kBounds[i]) : "+Inf";
    text += formatted("{}_bucket{{{},le=\"{}\"}} {}\n", name, label, bound, count);
  }
  return text + formatted("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, label, sum_, count);
}

void Metrics::watch(Request& request) {
  const Stopwatch clock;
  if (request.on_token) {
    request.on_token = [this, clock, last = -1.0, inner = std::move(request.on_token)](Token token) mutable {
      const double now = clock.seconds();
      (last < 0 ? first_token : between_tokens).observe(now - std::max(0.0, last));
      last = now;
      ++generated_tokens;
      return inner(token);
    };
  }
  request.on_end = [this, clock, length = request.prompt.size(),
                    inner = std::move(request.on_end)](const Outcome& outcome) {
    using enum Outcome::Reason;
    const Outcome::Reason reason = outcome.reason;
    ++(reason == kStopped ? stopped : reason == kCancelled ? cancelled : reason == kFailed ? failed : cut_short);
    prompt_tokens += length;
    cached_tokens += outcome.cached_tokens;
    whole_request.observe(clock.seconds());
    inner(outcome);
  };
}

std::string prometheus_text(std::span<const Metrics* const> models) {
  struct Series {
    std::string_view name;
    Metrics::Count Metrics::* count;
    std::string_view labels;
  };
  constexpr Series kSeries[] = {
      {"vllm:num_requests_running", &Metrics::running},
      {"vllm:num_requests_waiting", &Metrics::waiting},
      {"vllm:prompt_tokens_total", &Metrics::prompt_tokens},
      {"vllm:generation_tokens_total", &Metrics::generated_tokens},
      {"vllm:prefix_cache_queries_total", &Metrics::prompt_tokens},
      {"vllm:prefix_cache_hits_total", &Metrics::cached_tokens},
      {"vllm:request_success_total", &Metrics::stopped, R"(,finished_reason="stop")"},
      {"vllm:request_success_total", &Metrics::cut_short, R"(,finished_reason="length")"},
      {"vllm:request_success_total", &Metrics::cancelled, R"(,finished_reason="abort")"},
      {"vllm:request_success_total", &Metrics::failed, R"(,finished_reason="error")"},
      {"ingot:model_loads_total", &Metrics::loads},
  };
  constexpr std::pair<std::string_view, Histogram Metrics::*> kHistograms[] = {
      {"vllm:time_to_first_token_seconds", &Metrics::first_token},
      {"vllm:inter_token_latency_seconds", &Metrics::between_tokens},
      {"vllm:e2e_request_latency_seconds", &Metrics::whole_request},
  };
  const auto label = [](const Metrics* metrics) { return "model_name=" + json_text(metrics->model); };

  std::string text;
  std::string_view last_name;
  for (const auto& [name, count, labels] : kSeries) {
    if (name != last_name) text += formatted("# TYPE {} {}\n", name, name.ends_with("_total") ? "counter" : "gauge");
    last_name = name;
    for (const Metrics* model : models)
      text += formatted("{}{{{}{}}} {}\n", name, label(model), labels, (model->*count).load());
  }
  for (const auto& [name, histogram] : kHistograms) {
    text += formatted("# TYPE {} histogram\n", name);
    for (const Metrics* model : models) text += (model->*histogram).lines(name, label(model));
  }
  return text;
}

}  // namespace ingot
