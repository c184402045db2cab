#include "library/job.h"

#include "api/reading.h"
#include "base/error.h"

namespace ingot::library {
namespace {

constexpr std::string_view kGenerating =
    "max_tokens max_completion_tokens response_format temperature top_k top_p min_p repetition_penalty "
    "presence_penalty frequency_penalty logit_bias seed "
    "stop ignore_eos json_schema regex grammar logprobs stream lora";
constexpr std::string_view kChatting =
    "messages tools tool_choice parallel_tool_calls enable_thinking reasoning_effort thinking_token_budget "
    "chat_template_kwargs continue_final_message parse_special";

Json score_json(const TokenScore& score) {
  Json json = {{"token", score.token}, {"logprob", score.logprob}};
  for (const TokenScore& other : score.likeliest) json["likeliest"].push_back(score_json(other));
  return json;
}

Json details_of(const Completion& completion) {
  const Reply& reply = completion.reply;
  Json message = {{"role", "assistant"}, {"content", reply.text}};
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  for (const ToolCall& call : reply.calls) message["tool_calls"].push_back(call_json(call));
  Json scores = Json::array();
  for (const TokenScore& score : completion.scores) scores.push_back(score_json(score));
  return {{"message", std::move(message)},
          {"logprobs", std::move(scores)},
          {"stop", completion.stop ? Json(*completion.stop) : Json()},
          {"prompt_tokens", completion.prompt_tokens},
          {"completion_tokens", completion.drawn_tokens},
          {"cached_tokens", completion.outcome.cached_tokens},
          {"first_token_seconds", completion.first_token_seconds},
          {"decode_tokens_per_second", completion.decode_tokens_per_second()}};
}

std::vector<Token> tokens_of(const Fields& body) { return read_tokens(body.required("tokens"), "tokens"); }

}  // namespace

void Job::generate(const Fields& body) {
  body.allow_only(formatted("prompt add_special_tokens {}", kGenerating));
  const EncodeOptions encoding{body.flag("add_special_tokens").value_or(true)};
  complete(body,
           {body.is_text("prompt") ? model_->tokenizer().encode(body.required_text("prompt"), encoding)
                                   : read_tokens(body.required("prompt"), "prompt")},
           read_options(body, *model_));
}

void Job::chat(const Fields& body) {
  body.allow_only(formatted("{} {}", kChatting, kGenerating));
  CompletionOptions options = read_options(body, *model_);
  options.guidance.reasoning_budget = body.integer("thinking_token_budget", 0);
  complete(body, model_->prompt(read_openai_chat(body)), std::move(options));
}

void Job::complete(const Fields& body, Prompt prompt, CompletionOptions options) {
  model_->require(Purpose::Task::kGenerate);
  options.logprobs = body.integer("logprobs", 0, kMaxTopLogprobs);
  options.guidance.tokens = std::bind_front(&ServedModel::token_trie, model_.get());
  // A call's id must be the same in its piece and in the whole.
  const auto name_calls = [stem = fresh_id("call_")](Reply& reply) {
    for (int index = 0; ToolCall& call : reply.calls) call.id = formatted("{}{}", stem, index++);
  };
  if (body.flag("stream").value_or(false)) {
    options.on_piece = [=, this, post = work_.poster()](Reply piece, const std::vector<TokenScore>& /*scores*/) {
      name_calls(piece);
      post([this, piece = std::move(piece)] { piece_.append(piece); });
    };
  }
  const auto on_end = [=, this, post = work_.poster()](Completion completion) {
    if (completion.outcome.error) std::rethrow_exception(completion.outcome.error);
    name_calls(completion.reply);
    post([this, completion = std::move(completion)]() mutable { completion_ = std::move(completion); });
  };
  run(body, completion_request(model_->tokenizer(), std::move(prompt), options, on_end));
}

void Job::embed(const Fields& body) {
  body.allow_only("text prompt truncate dimensions lora");
  const EmbeddingOptions options{body.text("prompt"), body.flag("truncate").value_or(false),
                                 body.integer("dimensions", 1)};
  const auto keep = [values = values_](std::vector<float> embedding) { *values = std::move(embedding); };
  const Embedder& embedder = model_->embedder();
  run(body, body.is_text("text") ? embedder.request(body.required_text("text"), options, keep)
                                 : embedder.request(read_tokens(body.required("text"), "text"), options, keep));
}

void Job::rerank(const Fields& body) {
  body.allow_only("query document prompt truncate lora");
  run(body, model_->reranker().request(body.required_text("query"), body.required_text("document"),
                                       {body.text("prompt"), body.flag("truncate").value_or(false)},
                                       [values = values_](float relevance) { *values = {relevance}; }));
}

void Job::score(const Fields& body) {
  body.allow_only("tokens lora");
  model_->require(Purpose::Task::kGenerate);
  const auto on_end = [values = values_](const Completion& completion) {
    if (completion.outcome.error) std::rethrow_exception(completion.outcome.error);
    for (const TokenScore& score : completion.prompt_scores) values->push_back(score.logprob);
  };
  run(body, completion_request(model_->tokenizer(), {tokens_of(body)},
                               {.max_tokens = 0, .logprobs = 0, .score_prompt = true}, on_end));
}

void Job::logits(const Fields& body) {
  body.allow_only("tokens last lora");
  Request request{.prompt = tokens_of(body), .max_tokens = 0};
  const int length = request.prompt.size();
  model_->room_after(length, 0);
  const int rows = std::min(length, body.integer("last", 1).value_or(length));
  columns_ = model_->output_width();
  values_->reserve(rows * *columns_);
  request.first_output = length - rows;
  request.on_output = [values = values_](int /*position*/, std::span<const float> row) {
    values->insert(values->end(), row.begin(), row.end());
  };
  run(body, std::move(request));
}

void Job::tokenize(const Fields& body) {
  body.allow_only("text add_special_tokens parse_special");
  tokens_ = model_->tokenizer().encode(body.required_text("text"), {body.flag("add_special_tokens").value_or(true),
                                                                    body.flag("parse_special").value_or(true)});
}

void Job::detokenize(const Fields& body) {
  body.allow_only("tokens");
  text_.text = spelled_out(model_->tokenizer(), tokens_of(body));
}

void Job::run(const Fields& body, Request request) {
  if (body.find("lora") != nullptr) request.adapters = read_adapter_choices(body, model_->adapter_count());
  std::vector<Request> requests;
  requests.push_back(std::move(request));
  work_.start(std::move(requests));
}

const ingot_result* Job::wait(std::optional<std::chrono::milliseconds> limit) {
  using namespace std::chrono;
  const steady_clock::time_point start = steady_clock::now();
  while (piece_.empty() && !work_.finished()) {
    work_.poll(limit ? *limit - floor<milliseconds>(steady_clock::now() - start) : hours(1));
    if (limit && steady_clock::now() - start >= *limit) break;
  }
  if (!piece_.empty()) return show(std::exchange(piece_, {}), Json::object());
  if (!work_.finished()) return nullptr;
  if (result_.finish != INGOT_UNFINISHED) return &result_;

  completion_ ? show(completion_->reply, details_of(*completion_)) : show(text_, Json::object());
  const std::vector<Token>& tokens = completion_ ? completion_->tokens : tokens_;
  result_.finish = completion_ && completion_->cut_short() ? INGOT_CUT_SHORT : INGOT_COMPLETE;
  result_.tokens = tokens.data();
  result_.token_count = tokens.size();
  result_.values = values_->data();
  result_.columns = columns_.value_or(values_->size());
  result_.rows = values_->empty() ? 0 : values_->size() / result_.columns;
  return &result_;
}

const ingot_result* Job::show(Reply reply, const Json& details) {
  shown_ = std::move(reply);
  details_ = json_text(details);
  calls_.clear();
  for (const ToolCall& call : shown_.calls)
    calls_.push_back({call.id.c_str(), call.name.c_str(), call.arguments.c_str()});
  result_ = {.text = shown_.text.c_str(),
             .text_size = shown_.text.size(),
             .reasoning = shown_.reasoning.c_str(),
             .reasoning_size = shown_.reasoning.size(),
             .calls = calls_.data(),
             .call_count = calls_.size(),
             .details = details_.c_str()};
  return &result_;
}

}  // namespace ingot::library
