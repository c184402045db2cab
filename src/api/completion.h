// Generating text: the tokens of a request, decoded as they come, until an end token or a stop string.
#pragma once

#include <functional>
#include <string>

#include "api/model.h"

namespace ingot {

struct CompletionOptions {
  Sampling sampling;
  int max_tokens = Request::kUnlimited;
  std::vector<std::string> stops;
  bool continues_text = false;                         // the prompt is raw text, and not a chat
  std::function<void(std::string_view text)> on_text;  // always whole UTF-8 characters
  std::function<bool()> interrupted;                   // asked between steps
};

struct Completion {
  std::string text;
  std::vector<Token> tokens;  // without the end token
  Outcome outcome;
  int prompt_tokens = 0;
  double first_token_seconds = 0;
  double decode_tokens_per_second = 0;  // 0 if there was no second token
};

Completion complete(Model& model, std::vector<Token> prompt, const CompletionOptions& options);

}  // namespace ingot
