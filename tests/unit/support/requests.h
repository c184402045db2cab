// Small models for the engine, and asking them things.
#pragma once

#include "engine/open_engine.h"
#include "support/backend_test.h"

namespace ingot::testing {

constexpr int kRecurrent = -1;

inline Blueprint tiny_model(int window) {
  const DecoderShape shape{.type = &kQ8_0,
                           .width = 32,
                           .heads = 2,
                           .key_heads = 1,
                           .head_width = 16,
                           .hidden = 32,
                           .window = std::max(0, window),
                           .convolves = window == kRecurrent};
  const Graph graph = build([&](SeededGraph& g) { return g.decoder(shape); });
  return {.graph = graph, .vocabulary = kSeededVocabulary, .max_context = 400};
}

struct Answer {
  std::vector<Token> tokens;
  std::vector<float> logits;
  std::optional<Outcome> outcome;
};

inline Engine::RequestId ask(Engine& engine, Request request, Answer& answer, bool wants_logits = false) {
  request.on_token = [&answer, goes_on = request.on_token](Token token) {
    answer.tokens.push_back(token);
    return goes_on ? goes_on(token) : token % 29 != 0;
  };
  if (wants_logits) {
    request.on_output = [&answer](int /*position*/, std::span<const float> row) {
      answer.logits.insert(answer.logits.end(), row.begin(), row.end());
    };
  }
  request.on_end = [&answer](const Outcome& outcome) { answer.outcome = outcome; };
  return engine.add(std::move(request));
}

inline Answer ask_and_wait(Engine& engine, const Request& request, bool wants_logits = false) {
  Answer answer;
  ask(engine, request, answer, wants_logits);
  while (engine.busy()) engine.step();
  return answer;
}

}  // namespace ingot::testing
