// OpenAI's chat completions, and its older completions of raw text.
#include "api/reading.h"
#include "base/error.h"
#include "server/generation.h"
#include "text/utf8.h"

namespace ingot::server {
namespace {

constexpr int kMaxChoices = 128;

std::string_view finish_reason(const Completion& completion) {
  return completion.cut_short() ? "length" : completion.reply.calls.empty() ? "stop" : "tool_calls";
}

// What the two share: an envelope, and a list of choices.
class ChoicesResponder : public Responder {
 public:
  ChoicesResponder(const Generation& generation, const Fields& body, std::string_view id_prefix)
      : tokenizer_(generation.model->tokenizer()),
        scored_(generation.options.logprobs.has_value()),
        choices_(generation.choices),
        envelope_({{"id", fresh_id(id_prefix)},
                   {"object", ""},
                   {"created", unix_time()},
                   {"model", generation.model->name()}}),
        fingerprint_(generation.model->fingerprint()),
        streams_usage_(body.object("stream_options").flag("include_usage").value_or(false)) {}

  Json whole(std::span<const Completion> completions) override {
    Json choices = Json::array();
    for (const Completion& completion : completions) {
      Json choice = whole_choice(choices.size(), completion);
      choice["finish_reason"] = finish_reason(completion);
      choices.push_back(std::move(choice));
    }
    return with_usage(wrapped(choices, false), completions);
  }

  void add(int choice, const Reply& piece, std::span<const TokenScore> scores) override {
    send_choice(piece_choice(choice, piece, scores), nullptr);
  }

  void end(std::span<const Completion> completions) override {
    for (int i = 0; i < completions.size(); ++i) send_choice(piece_choice(i, {}, {}), finish_reason(completions[i]));
    if (streams_usage_) send_data(with_usage(wrapped(Json::array(), true), completions));
    output += "data: [DONE]\n\n";
  }

  void keep_alive() override { output += ": working\n\n"; }
  void abort(const Failure& failure) override { send_data(openai_error(failure)); }

 protected:
  virtual std::string_view object_name(bool streamed) const = 0;
  virtual Json whole_choice(int index, const Completion& completion) = 0;
  virtual Json piece_choice(int index, const Reply& piece, std::span<const TokenScore> scores) = 0;

  void send_choice(Json choice, Json finish) {
    const bool ends = !finish.is_null();
    choice["finish_reason"] = std::move(finish);
    send_data(wrapped(Json::array({std::move(choice)}), true, ends));
  }

  Tokenizer tokenizer_;
  bool scored_;
  int choices_;  // for each prompt

 private:
  Json wrapped(Json choices, bool streamed, bool waits = false) const {
    Json json = envelope_;
    json["object"] = object_name(streamed);
    json["system_fingerprint"] = fingerprint_.value(waits || !streamed);
    json["choices"] = std::move(choices);
    return json;
  }

  Json with_usage(Json json, std::span<const Completion> completions) const {
    int64_t prompt = 0, cached = 0, drawn = 0, reasoning = 0;
    for (size_t i = 0; i < completions.size(); ++i) {
      prompt += i % choices_ == 0 ? completions[i].prompt_tokens : 0;
      cached += i % choices_ == 0 ? completions[i].outcome.cached_tokens : 0;
      drawn += completions[i].drawn_tokens;
      reasoning += completions[i].reasoning_tokens;
    }
    json["usage"] = {{"prompt_tokens", prompt},
                     {"completion_tokens", drawn},
                     {"total_tokens", prompt + drawn},
                     {"prompt_tokens_details", {{"cached_tokens", cached}}},
                     {"completion_tokens_details", {{"reasoning_tokens", reasoning}}}};
    json["timings"] = {{"prompt_ms", completions[0].first_token_seconds * 1000},
                       {"predicted_per_second", completions[0].decode_tokens_per_second()}};
    return json;
  }

  Json envelope_;
  Fingerprint fingerprint_;
  bool streams_usage_;
};

class ChatResponder final : public ChoicesResponder {
 public:
  ChatResponder(const Generation& generation, const Fields& body) : ChoicesResponder(generation, body, "chatcmpl-") {}

  void begin() override {
    for (int i = 0; i < choices_; ++i)
      send_choice({{"index", i}, {"delta", {{"role", "assistant"}, {"content", ""}}}}, nullptr);
  }

 private:
  std::string_view object_name(bool streamed) const override {
    return streamed ? "chat.completion.chunk" : "chat.completion";
  }

  // A reply's calls all come in one piece, so their places in it are their indexes.
  static Json message_json(const Reply& reply, bool streamed) {
    Json message = Json::object();
    if (!streamed) message = {{"role", "assistant"}, {"content", reply.calls.empty() ? Json("") : Json(nullptr)}};
    if (!reply.text.empty()) message["content"] = reply.text;
    if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
    for (const ToolCall& call : reply.calls) {
      Json json = call_json({call.name, call.arguments, fresh_id("call_")});
      if (streamed) json["index"] = message["tool_calls"].size();
      message["tool_calls"].push_back(std::move(json));
    }
    return message;
  }

  Json score_json(const TokenScore& score) const {
    const std::string_view bytes = tokenizer_.token_bytes(score.token);
    return {{"token", bytes}, {"logprob", score.logprob}, {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  }

  Json logprobs_json(std::span<const TokenScore> scores) const {
    if (!scored_) return nullptr;
    Json content = Json::array();
    for (const TokenScore& score : scores) {
      Json& top = content.emplace_back(score_json(score))["top_logprobs"] = Json::array();
      for (const TokenScore& other : score.likeliest) top.push_back(score_json(other));
    }
    return {{"content", content}};
  }

  Json whole_choice(int index, const Completion& completion) override {
    return {{"index", index},
            {"message", message_json(completion.reply, false)},
            {"logprobs", logprobs_json(completion.scores)}};
  }

  Json piece_choice(int index, const Reply& piece, std::span<const TokenScore> scores) override {
    return {{"index", index}, {"delta", message_json(piece, true)}, {"logprobs", logprobs_json(scores)}};
  }
};

class TextResponder final : public ChoicesResponder {
 public:
  TextResponder(const Generation& generation, const Fields& body, bool echo)
      : ChoicesResponder(generation, body, "cmpl-") {
    if (echo) echoed_ = generation.prompts;
  }

  void begin() override {
    for (int i = 0; i < echoed_.size() * choices_; ++i)
      add(i, {.text = tokenizer_.decode(echoed_[i / choices_].tokens)}, {});
  }

 private:
  std::string_view object_name(bool /*streamed*/) const override { return "text_completion"; }

  // Offsets count characters. `first` is a prompt's first token, which nothing predicts.
  Json logprobs_json(int index, std::optional<Token> first, std::span<const TokenScore> scores) {
    if (!scored_) return nullptr;
    Json json = {{"tokens", Json::array()},
                 {"token_logprobs", Json::array()},
                 {"top_logprobs", Json::array()},
                 {"text_offset", Json::array()}};
    const auto spelling = [&](Token token) {
      return tokenizer_.decode({&token, 1}, {.keep_control = true, .continues_text = true});
    };
    const auto append = [&](Token token, Json logprob, Json top) {
      json["tokens"].push_back(spelling(token));
      json["token_logprobs"].push_back(std::move(logprob));
      json["top_logprobs"].push_back(std::move(top));
      json["text_offset"].push_back(offsets_[index]);
      if (tokenizer_.is_control(token)) return;
      offsets_[index] += std::ranges::count_if(tokenizer_.token_bytes(token), std::not_fn(is_utf8_continuation));
    };
    if (first) append(*first, nullptr, nullptr);
    for (const TokenScore& score : scores) {
      Json top = Json::object();
      for (const TokenScore& other : score.likeliest) top.emplace(spelling(other.token), other.logprob);
      top.emplace(spelling(score.token), score.logprob);
      append(score.token, score.logprob, std::move(top));
    }
    return json;
  }

  // Evaluation tools drop the last score as the generated token's, so an end token has one too.
  Json whole_choice(int index, const Completion& completion) override {
    std::vector<TokenScore> scores = completion.prompt_scores;
    scores.insert(scores.end(), completion.scores.begin(), completion.scores.end());
    if (completion.end_score) scores.push_back(*completion.end_score);
    std::span<const Token> echoed;
    if (!echoed_.empty()) echoed = echoed_[index / choices_].tokens;
    return {{"index", index},
            {"text", tokenizer_.decode(echoed) + completion.reply.text},
            {"logprobs", logprobs_json(index, echoed.empty() ? std::nullopt : std::optional(echoed.front()), scores)}};
  }

  Json piece_choice(int index, const Reply& piece, std::span<const TokenScore> scores) override {
    return {{"index", index}, {"text", piece.text}, {"logprobs", logprobs_json(index, std::nullopt, scores)}};
  }

  std::vector<Prompt> echoed_;
  std::map<int, int64_t> offsets_;  // by choice
};

Generation read_generation(const Exchange& exchange) {
  Generation generation{.model = exchange.model(),
                        .choices = exchange.body.integer("n", 1, kMaxChoices).value_or(1),
                        .stream = exchange.body.flag("stream").value_or(false)};
  generation.options = read_options(exchange.body, *generation.model);
  return generation;
}

}  // namespace

Json openai_error(const Failure& failure) {
  const char* type = failure.status >= 500   ? "server_error"
                     : failure.status == 429 ? "rate_limit_error"
                                             : "invalid_request_error";
  const Json code = failure.overflow        ? Json("context_length_exceeded")
                    : failure.status == 401 ? Json("invalid_api_key")
                                            : Json();
  return {{"error", {{"message", failure.message}, {"type", type}, {"param", nullptr}, {"code", code}}}};
}

HttpResponse openai_chat(const Exchange& exchange) {
  const Fields& body = exchange.body;
  body.refuse({"functions", "function_call", "audio", "echo", "add_special_tokens"});
  body.refuse_unless({"web_search_options"}, nullptr);
  body.refuse_unless({"modalities"}, Json::array({"text"}));
  const Chat chat = read_openai_chat(body);
  Generation generation = read_generation(exchange);
  const int likeliest = body.integer("top_logprobs", 0, kMaxTopLogprobs).value_or(0);
  if (body.flag("logprobs").value_or(likeliest > 0)) generation.options.logprobs = likeliest;
  generation.options.guidance.reasoning_budget = body.integer("thinking_token_budget", 0);
  generation.prompts = {generation.model->prompt(chat)};
  const auto responder = std::make_shared<ChatResponder>(generation, body);
  return respond(exchange, std::move(generation), responder);
}

HttpResponse openai_completions(const Exchange& exchange) {
  constexpr int kDefaultMaxTokens = 16;
  const Fields& body = exchange.body;
  Generation generation = read_generation(exchange);
  const bool add_special = body.flag("add_special_tokens").value_or(true);
  for (Input& input : read_inputs(body, "prompt")) {
    const std::string* text = std::get_if<std::string>(&input);
    generation.prompts.push_back({text != nullptr ? generation.model->tokenizer().encode(*text, {add_special})
                                                  : std::move(std::get<std::vector<Token>>(input))});
  }
  CompletionOptions& options = generation.options;
  const bool echo = body.flag("echo").value_or(false);
  if (!body.json().contains("max_tokens") && options.max_tokens == Request::kUnlimited)
    options.max_tokens = kDefaultMaxTokens;
  options.logprobs = body.integer("logprobs", 0, kMaxTopLogprobs);
  options.score_prompt = echo && options.logprobs;
  if (options.score_prompt && generation.stream) fail("echo with logprobs cannot be streamed");
  const auto responder = std::make_shared<TextResponder>(generation, body, echo);
  return respond(exchange, std::move(generation), responder);
}

}  // namespace ingot::server
