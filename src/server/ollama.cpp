// Ollama's chat and generate.
#include "api/reading.h"
#include "base/error.h"
#include "server/generation.h"

namespace ingot::server {
namespace {

class LinesResponder final : public Responder {
 public:
  LinesResponder(std::string model, bool chats) : model_(std::move(model)), chats_(chats) {}

  Json line(const Reply& reply) const {
    Json json = {{"model", model_}, {"created_at", iso_time(unix_time())}, {"done", false}};
    Json& holder = chats_ ? json["message"] = {{"role", "assistant"}} : json;
    holder[chats_ ? "content" : "response"] = reply.text;
    if (!reply.reasoning.empty()) holder["thinking"] = reply.reasoning;
    for (int index = 0; const ToolCall& call : reply.calls) {
      const Json function = {
          {"index", index++}, {"name", call.name}, {"arguments", parse_json(call.arguments, call.name)}};
      holder["tool_calls"].push_back({{"id", fresh_id("call_")}, {"function", function}});
    }
    return json;
  }

  Json whole(std::span<const Completion> choices) override { return last_line(choices[0].reply, choices[0]); }

  std::string content_type() const override { return "application/x-ndjson"; }
  void add(int /*choice*/, const Reply& piece, std::span<const TokenScore> /*scores*/) override { send(line(piece)); }
  void end(std::span<const Completion> choices) override { send(last_line({}, choices[0])); }
  void keep_alive() override { send(line({})); }
  void abort(const Failure& failure) override { send(ollama_error(failure)); }

 private:
  void send(const Json& json) { output += json_text(json) + "\n"; }

  Json last_line(const Reply& reply, const Completion& completion) const {
    const auto nanoseconds = [](double seconds) { return static_cast<int64_t>(seconds * 1e9); };
    Json json = line(reply);
    json.update({{"done", true},
                 {"done_reason", completion.cut_short() ? "length" : "stop"},
                 {"total_duration", nanoseconds(completion.first_token_seconds + completion.decode_seconds)},
                 {"prompt_eval_count", completion.prompt_tokens},
                 {"prompt_eval_duration", nanoseconds(completion.first_token_seconds)},
                 {"eval_count", completion.drawn_tokens},
                 {"eval_duration", nanoseconds(completion.decode_seconds)}});
    return json;
  }

  std::string model_;
  bool chats_;
};

// A request with nothing to answer loads its model, or with a keep_alive of 0, unloads it.
HttpResponse load_or_unload(const Exchange& exchange, bool chats) {
  const Json* keep_alive = exchange.body.find("keep_alive");
  const bool unloads = keep_alive != nullptr && (*keep_alive == 0 || *keep_alive == "0" || *keep_alive == "0s");
  const std::optional<std::string> name = exchange.body.text("model");
  if (unloads) exchange.models.unload(name);
  Json json = LinesResponder(unloads ? exchange.models.card(name).name : exchange.model()->name(), chats).line({});
  json.update({{"done", true}, {"done_reason", unloads ? "unload" : "load"}});
  return json_response(json);
}

void read_thinking(const Fields& body, Chat& chat) {
  if (body.is_text("think")) return read_effort(body, "think", chat);
  if (const std::optional<bool> thinks = body.flag("think")) chat.thinking = thinks;
}

Generation read_generation(const Exchange& exchange) {
  const Fields& body = exchange.body;
  body.refuse({"suffix", "template", "context", "adapters", "logprobs", "top_logprobs"});
  Generation generation{.model = exchange.model(),
                        .window = body.object("options").integer("num_ctx", 1),
                        .stream = body.flag("stream").value_or(true)};
  generation.options = read_options(body.object("options"), *generation.model);
  if (!body.is_text("format")) {
    if (body.find("format") != nullptr) generation.options.guidance.answer = read_schema(body, "format");
  } else if (body.text("format") == "json") {
    generation.options.guidance.answer = any_json_object();
  } else {
    body.refuse({"format"});
  }
  return generation;
}

HttpResponse respond_in_lines(const Exchange& exchange, Generation generation, bool chats) {
  const auto responder = std::make_shared<LinesResponder>(generation.model->name(), chats);
  return respond(exchange, std::move(generation), responder);
}

}  // namespace

Json ollama_error(const Failure& failure) { return {{"error", failure.message}}; }

HttpResponse ollama_chat(const Exchange& exchange) {
  exchange.body.refuse({"images"});  // they belong in a message
  Chat chat = read_chat(exchange.body);
  if (chat.messages.empty()) return load_or_unload(exchange, true);
  if (chat.messages.back().role == "assistant") chat.ending = Chat::Ending::kContinueLast;
  read_thinking(exchange.body, chat);
  Generation generation = read_generation(exchange);
  generation.prompts = {generation.model->prompt(chat)};
  return respond_in_lines(exchange, std::move(generation), true);
}

HttpResponse ollama_generate(const Exchange& exchange) {
  const Fields& body = exchange.body;
  const std::string text = body.text("prompt").value_or("");
  if (text.empty() && body.texts("images").empty()) return load_or_unload(exchange, false);
  Generation generation = read_generation(exchange);
  if (body.flag("raw").value_or(false) || !exchange.models.card(body.text("model")).chats) {
    body.refuse({"system", "images"});
    generation.prompts = {{generation.model->tokenizer().encode(text)}};
  } else {
    Chat chat;
    if (const std::string system = body.text("system").value_or(""); !system.empty())
      chat.messages.push_back({"system", system});
    chat.messages.push_back({.role = "user", .content = text, .images = read_images(body)});
    read_thinking(body, chat);
    generation.prompts = {generation.model->prompt(chat)};
  }
  return respond_in_lines(exchange, std::move(generation), false);
}

}  // namespace ingot::server
