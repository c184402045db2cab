// How well a model predicts a text, and how closely it follows another.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/progress.h"
#include "engine/engine.h"
#include "text/tokenizer/tokenizer.h"

namespace ingot {

using Windows = std::vector<std::vector<Token>>;

// A text file's tokens, in consecutive pieces of at most `length`. Each begins with BOS if the model's prompts do.
Windows read_windows(const Tokenizer& tokenizer, const std::filesystem::path& path, int length);

struct Evaluation {
  int64_t tokens = 0;  // that were predicted: all but each window's first
  double perplexity = 0;
  double kl_divergence = 0;  // these two are from the reference, and are means over those tokens
  double top1_agreement = 0;
};

// `reference` may be null.
Evaluation evaluate(Engine& engine, Engine* reference, const Windows& windows, const OnProgress& on_progress);

// Of the distribution of `logits` from that of `reference`, in nats.
double kl_divergence(std::span<const float> reference, std::span<const float> logits);

}  // namespace ingot
