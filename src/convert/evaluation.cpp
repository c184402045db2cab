#include "convert/evaluation.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/error.h"
#include "base/text.h"
#include "engine/pending_request.h"

namespace ingot {
namespace {

double log_sum_exp(std::span<const float> logits) {
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  return highest + std::log(sum);
}

ptrdiff_t likeliest(std::span<const float> logits) { return std::ranges::max_element(logits) - logits.begin(); }

// Some of a window's outputs, as they arrive. The last token is only predicted, so it is not fed.
class Outputs {
 public:
  Outputs(Engine& engine, const std::vector<Token>& window) : request_(engine, request_for(window)) {}

  std::vector<float> take() {
    while (ready_.empty()) request_.step();
    std::vector<float> logits = std::move(ready_.front());
    ready_.pop_front();
    return logits;
  }

 private:
  Request request_for(const std::vector<Token>& window) {
    Request request{.prompt = {window.begin(), window.end() - 1}, .max_tokens = 0, .first_output = 0};
    request.on_output = [this](int, std::span<const float> logits) {
      ready_.emplace_back(logits.begin(), logits.end());
    };
    return request;
  }

  std::deque<std::vector<float>> ready_;
  PendingRequest request_;
};

}  // namespace

Windows read_windows(const Tokenizer& tokenizer, const std::filesystem::path& path, int length) {
  const std::string text = read_prose_file(path);
  const auto encode = [&] { return tokenizer.encode(text, {.add_special = false}); };
  const std::vector<Token> tokens = within(path.string(), encode), around = tokenizer.encode("");
  const size_t lead = !around.empty() && around[0] == tokenizer.bos() ? 1 : 0;
  Windows windows;
  for (size_t at = 0; length >= 2 && lead + tokens.size() >= at + 2; at += length - lead) {
    std::vector<Token>& window = windows.emplace_back(around.begin(), around.begin() + lead);
    window.insert(window.end(), tokens.begin() + at, tokens.begin() + std::min(tokens.size(), at + length - lead));
  }
  if (windows.empty()) fail("{} and the context must have room for at least two tokens", path.string());
  return windows;
}

double kl_divergence(std::span<const float> reference, std::span<const float> logits) {
  const float highest = std::ranges::max(reference);
  double sum = 0, gaps = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double share = std::exp(reference[i] - highest);
    sum += share;
    gaps += share * (double{reference[i]} - logits[i]);
  }
  return std::max(0.0, gaps / sum - (highest + std::log(sum)) + log_sum_exp(logits));
}

Evaluation evaluate(Engine& engine, Engine* reference, const Windows& windows, const OnProgress& on_progress) {
  const int width = engine.limits().output_width;
  if (reference != nullptr && reference->limits().output_width != width) {
    fail("the models cannot be compared: they have {} and {} logits", width, reference->limits().output_width);
  }
  Progress progress{.task = "Evaluating", .unit = Progress::Unit::kItems};
  for (const std::vector<Token>& window : windows) progress.total += window.size() - 1;
  double surprise = 0, divergence = 0, agreements = 0;
  for (const std::vector<Token>& window : windows) {
    if (const Token token = std::ranges::max(window); token >= width)
      fail("the model has no logit for token {}", token);
    Outputs own(engine, window);
    std::optional<Outputs> others;
    if (reference != nullptr) others.emplace(*reference, window);
    for (const Token next : std::span(window).subspan(1)) {
      const std::vector<float> logits = own.take();
      surprise += log_sum_exp(logits) - logits[next];
      if (others) {
        const std::vector<float> expected = others->take();
        divergence += kl_divergence(expected, logits);
        agreements += likeliest(expected) == likeliest(logits) ? 1 : 0;
      }
      ++progress.done;
      if (on_progress) on_progress(progress);
    }
  }
  const int64_t count = progress.total;
  return {count, std::exp(surprise / count), divergence / count, agreements / count};
}

}  // namespace ingot
