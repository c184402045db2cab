// Generating text: the tokens of a request, decoded and parsed as they come, until an end token or a stop string.
#pragma once

#include <functional>
#include <string>

#include "api/guide.h"
#include "api/model.h"

namespace ingot {

constexpr int kMaxTopLogprobs = 20;

struct Prompt {
  std::vector<Token> tokens;
  OutputSyntax syntax;  // by default the prompt is raw text, which the output continues
  std::vector<PromptImage> images;
};

// From the model's own logits, before any penalty, temperature or constraint.
struct TokenScore {
  Token token = 0;
  float logprob = 0;
  std::vector<TokenScore> likeliest;
};

struct CompletionOptions {
  Sampling sampling;
  int max_tokens = Request::kUnlimited;
  std::vector<std::string> stops;
  bool ignore_end = false;  // go on past end tokens
  Guidance guidance;
  std::optional<int> logprobs;  // score each token, and this many of the likeliest beside it
  bool score_prompt = false;    // likewise each of the prompt's after its first
  uint64_t cache_scope = 0;
  std::optional<std::vector<AdapterChoice>> adapters;
  // The pieces add up to the whole reply, and each is whole UTF-8 characters.
  std::function<void(Reply piece, std::vector<TokenScore> scores)> on_piece;
};

struct Completion {
  Reply reply;
  std::vector<Token> tokens;  // without the end token
  std::vector<TokenScore> scores;
  std::vector<TokenScore> prompt_scores;
  std::optional<TokenScore> end_score;
  std::optional<std::string> stop;  // the stop string that ended it
  Outcome outcome;
  int prompt_tokens = 0;
  int drawn_tokens = 0;  // with the end token
  int reasoning_tokens = 0;
  double first_token_seconds = 0;
  double decode_seconds = 0;  // from the first token to the last

  double decode_tokens_per_second() const { return decode_seconds > 0 ? (drawn_tokens - 1) / decode_seconds : 0; }
  bool cut_short() const { return outcome.reason != Outcome::Reason::kStopped; }
};

// For an engine that others share. `on_end` is called once, and must not throw.
Request completion_request(const Tokenizer& tokenizer, Prompt prompt, const CompletionOptions& options,
                           std::function<void(Completion)> on_end);

// Runs one to its end. `interrupted` is asked between steps.
Completion complete(Model& model, Prompt prompt, const CompletionOptions& options,
                    const std::function<bool()>& interrupted = {});

}  // namespace ingot
