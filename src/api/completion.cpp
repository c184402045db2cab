#include "api/completion.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "text/stop_strings.h"

namespace ingot {

Completion complete(Model& model, std::vector<Token> prompt, const CompletionOptions& options) {
  const Tokenizer& tokenizer = model.tokenizer();
  TextDecoder decoder(tokenizer, {.continues_text = options.continues_text});
  StopStrings stops(options.stops);
  Completion completion{.prompt_tokens = static_cast<int>(prompt.size())};
  const auto pass_on = [&](const std::string& text) {
    completion.text += text;
    if (options.on_text && !text.empty()) options.on_text(text);
  };

  model.engine();
  const Stopwatch clock;
  Request request{.prompt = std::move(prompt), .max_tokens = options.max_tokens, .sampling = options.sampling};
  request.on_token = [&](Token token) {
    if (completion.tokens.empty()) {
      completion.first_token_seconds = clock.seconds();
    } else {
      completion.decode_tokens_per_second =
          completion.tokens.size() / (clock.seconds() - completion.first_token_seconds);
    }
    if (std::ranges::binary_search(tokenizer.end_tokens(), token)) return false;
    completion.tokens.push_back(token);
    pass_on(stops.push(decoder.push(token)));
    return !stops.found();
  };
  completion.outcome = model.run(std::move(request), options.interrupted);
  pass_on(stops.push(decoder.finish()));
  pass_on(stops.finish());
  return completion;
}

}  // namespace ingot
