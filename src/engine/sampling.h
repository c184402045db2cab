// How the next token is chosen: changes to the logits, and then a draw.
#pragma once

#include <map>
#include <span>

#include "backend/draw.h"

namespace ingot {

struct Sampling {
  Draw draw;
  // Divides the positive logits, and multiplies the negative ones, of tokens in the prompt or the output.
  float repetition_penalty = 1;
  float presence_penalty = 0;   // taken from the logit of each token in the output
  float frequency_penalty = 0;  // taken once for each time that it is there
  std::map<Token, float> bias;  // added first

  // If not, the device can draw without the host seeing the logits.
  bool adjusts_logits() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0 || !bias.empty();
  }
};

// Throws, naming the field, unless all are in range.
void validate(const Sampling& sampling, int vocabulary);

void adjust_logits(const Sampling& sampling, std::span<const Token> prompt, std::span<const Token> output,
                   std::span<float> logits);

}  // namespace ingot
