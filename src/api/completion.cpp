#include "api/completion.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/stopwatch.h"

namespace ingot {
namespace {

TokenScore score(std::span<const float> logits, Token token, int likeliest) {
  const float highest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  const auto logprob = [&, log_total = std::log(total)](Token of) {
    return static_cast<float>(logits[of] - highest - log_total);
  };

  TokenScore result{token, logprob(token)};
  std::vector<Token> best;  // in descending order
  for (Token next = 0; next < logits.size() && likeliest > 0; ++next) {
    if (best.size() == likeliest && logits[next] <= logits[best.back()]) continue;
    best.insert(std::ranges::find_if(best, [&](Token kept) { return logits[kept] < logits[next]; }), next);
    if (best.size() > likeliest) best.pop_back();
  }
  for (const Token kept : best) result.likeliest.push_back({kept, logprob(kept)});
  return result;
}

class Generation {
 public:
  Generation(const Tokenizer& tokenizer, Prompt prompt, CompletionOptions options)
      : tokenizer_(tokenizer),
        prompt_(std::move(prompt)),
        options_(std::move(options)),
        decoder_(tokenizer,
                 {.keep_control = true,
                  .continues_text = prompt_.syntax.start == OutputSyntax::Part::kText || prompt_.syntax.guided}),
        parser_(prompt_.syntax, options_.stops),
        completion_{.prompt_tokens = static_cast<int>(prompt_.tokens.size())} {
    if (options_.guidance.applies_to(prompt_.syntax)) guide.emplace(tokenizer, prompt_.syntax, options_.guidance);
  }

  void take_logits(int position, std::span<const float> logits) {
    if (position + 1 >= prompt_.tokens.size()) return logits_.assign(logits.begin(), logits.end());
    const Token next = prompt_.tokens[position + 1];
    if (next >= logits.size()) fail("token {} has no logit, so it cannot be scored", next);
    completion_.prompt_scores.push_back(score(logits, next, *options_.logprobs));
  }

  bool take_token(Token token) {
    if (completion_.drawn_tokens++ == 0) {
      completion_.first_token_seconds = clock_.seconds();
    } else {
      completion_.decode_seconds = clock_.seconds() - completion_.first_token_seconds;
    }
    std::vector<TokenScore> scores;
    if (options_.logprobs) scores.push_back(score(logits_, token, *options_.logprobs));
    if (!options_.ignore_end && std::ranges::binary_search(tokenizer_.end_tokens(), token)) {
      if (!scores.empty()) completion_.end_score = scores.front();
      return false;
    }
    completion_.tokens.push_back(token);
    completion_.reasoning_tokens += parser_.part() == OutputSyntax::Part::kReasoning ? 1 : 0;
    const bool silent = tokenizer_.is_control(token) && !prompt_.syntax.mentions(tokenizer_.token_bytes(token));
    pass_on(parser_.push(silent ? "" : decoder_.push(token)), std::move(scores));
    if (guide) guide->accept(token, parser_);
    return !parser_.stop();
  }

  Completion finish(const Outcome& outcome) {
    Reply last = parser_.push(decoder_.finish());
    last.append(parser_.finish());
    pass_on(std::move(last), {});
    completion_.stop = parser_.stop();
    completion_.outcome = outcome;
    if (completion_.stop && !outcome.error) completion_.outcome.reason = Outcome::Reason::kStopped;
    return std::move(completion_);
  }

  std::optional<Guide> guide;

 private:
  void pass_on(Reply piece, std::vector<TokenScore> scores) {
    if (piece.empty() && scores.empty()) return;
    completion_.reply.append(piece);
    completion_.scores.insert(completion_.scores.end(), scores.begin(), scores.end());
    if (options_.on_piece) options_.on_piece(std::move(piece), std::move(scores));
  }

  Tokenizer tokenizer_;
  Prompt prompt_;
  CompletionOptions options_;
  TextDecoder decoder_;
  OutputParser parser_;
  Completion completion_;
  std::vector<float> logits_;  // from which the next token is drawn
  Stopwatch clock_;
};

}  // namespace

Request completion_request(const Tokenizer& tokenizer, Prompt prompt, const CompletionOptions& options,
                           std::function<void(Completion)> on_end) {
  OutputSyntax& syntax = prompt.syntax;
  syntax.guided = syntax.must_call || options.guidance.answer.has_value();
  if (options.guidance.answer && !syntax.must_call && syntax.calls != nullptr && syntax.calls->unmarked) {
    fail("this model's tool calls look like a formatted answer, so it cannot be given both tools and a format");
  }
  if (options.ignore_end && options.guidance.applies_to(syntax)) fail("ignore_eos cannot apply to a constrained reply");
  require_between("the count of likeliest tokens", options.logprobs.value_or(0), 0, kMaxTopLogprobs);

  Request request{.prompt = prompt.tokens,
                  .images = std::move(prompt.images),
                  .max_tokens = options.max_tokens,
                  .sampling = options.sampling,
                  .cache_scope = options.cache_scope,
                  .adapters = options.adapters};
  const auto generation = std::make_shared<Generation>(tokenizer, std::move(prompt), options);
  if (options.logprobs) {
    request.on_output = std::bind_front(&Generation::take_logits, generation);
    if (options.score_prompt) request.first_output = 0;
  }
  if (generation->guide) request.constrain = [generation](std::span<float> logits) { generation->guide->mask(logits); };
  request.on_token = std::bind_front(&Generation::take_token, generation);
  request.on_end = [generation, on_end = std::move(on_end)](const Outcome& outcome) {
    Completion completion;
    try {
      completion = generation->finish(outcome);
    } catch (...) {
      completion.outcome = {Outcome::Reason::kFailed, std::current_exception()};
    }
    on_end(std::move(completion));
  };
  return request;
}

Completion complete(Model& model, Prompt prompt, const CompletionOptions& options,
                    const std::function<bool()>& interrupted) {
  model.engine();  // so that loading is not timed
  Completion completion;
  const auto keep = [&](Completion ended) { completion = std::move(ended); };
  model.run(completion_request(model.tokenizer(), std::move(prompt), options, keep), interrupted);
  if (completion.outcome.error) std::rethrow_exception(completion.outcome.error);
  return completion;
}

}  // namespace ingot
