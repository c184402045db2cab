// One job for the engine. Its callbacks run inside Engine::step; one that throws fails its own request, and no other.
#pragma once

#include <array>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/step.h"
#include "engine/sampling.h"

namespace ingot {

struct Outcome {
  enum class Reason {
    kStopped,      // on_token said so
    kMaxTokens,    // which is how a request for no tokens ends too
    kContextFull,  // the prompt and the output fill the context
    kCancelled,
    kFailed,
  };

  Reason reason = Reason::kStopped;
  std::exception_ptr error;  // for kFailed
  int cached_tokens = 0;     // of the prompt, that did not need computing
  int drafted_tokens = 0;
  int accepted_tokens = 0;  // of those
};

// Tokens of a prompt that only hold places, for rows that bring their own embeddings.
struct PromptImage {
  using Rows = std::shared_ptr<const std::vector<float>>;

  int start = 0;
  int count = 0;
  int columns = 0;             // if not 0, its rows lie on a grid this wide, and have positions as Tower describes
  bool bidirectional = false;  // its rows all see each other, and so run in one step
  std::string digest;          // in hexadecimal, of all that decides its rows. The cache knows the image by it
  std::function<Rows(uint64_t cache_scope)> rows;  // asked for only if the cache lacks some

  int end() const { return start + count; }
};

struct Request {
  static constexpr int kUnlimited = std::numeric_limits<int>::max();

  std::vector<Token> prompt;
  std::vector<PromptImage> images;  // in order
  // For each token of the prompt, if they are not its index. The output's follow on from the highest of the last.
  std::vector<std::array<int32_t, 4>> positions;
  int max_tokens = kUnlimited;
  Sampling sampling;
  // Requests share cached tokens only within one scope, so that timing tells nobody what another asked. One with
  // `positions` must name a scope that they decide.
  uint64_t cache_scope = 0;
  std::optional<std::vector<AdapterChoice>> adapters;  // by default, the engine's
  bool speculate = true;                               // if the engine does

  // Sees the model's own output at each position from `first_output` on, which by default is the prompt's last.
  std::function<void(int position, std::span<const float> output)> on_output;
  std::optional<int> first_output;
  // May forbid tokens, by setting their logits to -infinity, just before each draw.
  std::function<void(std::span<float> logits)> constrain;
  // Returns whether to go on.
  std::function<bool(Token token)> on_token;
  // Called once, last. It must not throw.
  std::function<void(const Outcome& outcome)> on_end;
};

}  // namespace ingot
