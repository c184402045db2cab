// Anthropic's messages.
#include "api/reading.h"
#include "base/error.h"
#include "server/generation.h"

namespace ingot::server {
namespace {

// One client begins with a block that differs from request to request, and that is not meant for the model.
std::string read_system(const Fields& body) {
  if (body.is_text("system")) return body.required_text("system");
  std::vector<std::string> texts;
  for (const Fields& block : body.objects("system")) {
    std::string text = block.required_text("text");
    if (!text.starts_with("x-anthropic-billing-header:")) texts.push_back(std::move(text));
  }
  return joined(texts, "\n");
}

// Results of tools become messages of their own, before what the user says beside them.
void read_message(const Fields& given, std::vector<Message>& messages) {
  Message message{.role = read_role(given)};
  if (given.is_text("content")) return messages.push_back({message.role, given.required_text("content")});
  bool has_results = false, has_parts = false;
  for (const Fields& block : given.objects("content")) {
    const std::string type = block.required_text("type");
    if (type == "text" || type == "image") {
      add_part(block, message);
      has_parts = true;
    } else if (type == "thinking") {
      message.reasoning += block.required_text("thinking");
    } else if (type == "tool_use") {
      message.calls.push_back(
          {block.required_text("name"), json_text(block.object("input").json()), block.required_text("id")});
    } else if (type == "tool_result") {
      Message result{.role = "tool", .call_id = block.required_text("tool_use_id")};
      add_content(block, "content", result);
      const std::string mark = block.flag("is_error").value_or(false) ? "Error: " : "";
      result.content.insert(0, mark);
      for (Message::Image& image : result.images) image.at += mark.size();
      messages.push_back(std::move(result));
      has_results = true;
    } else if (type != "redacted_thinking") {
      block.unsupported("type");
    }
  }
  if (!has_results || has_parts) messages.push_back(std::move(message));
}

void read_tools(const Fields& body, Chat& chat) {
  for (const Fields& tool : body.objects("tools")) {
    tool.refuse_unless({"type"}, "custom");
    chat.tools.push_back(read_tool(tool, "input_schema"));
  }
  const Fields choice = body.object("tool_choice");
  const std::string type = choice.text("type").value_or("auto");
  if (type == "tool") chat.required_tool = choice.required_text("name");
  if (type == "tool" || type == "any") {
    chat.tool_choice = Chat::ToolChoice::kRequired;
  } else if (type == "none") {
    chat.tool_choice = Chat::ToolChoice::kNone;
  } else if (type != "auto") {
    choice.unsupported("type");
  }
  chat.parallel_calls = !choice.flag("disable_parallel_tool_use").value_or(false);
}

Chat read_messages(const Fields& body) {
  body.refuse({"mcp_servers", "container"});
  Chat chat{.variables = body.object("chat_template_kwargs").json()};
  if (std::string system = read_system(body); !system.empty()) chat.messages.push_back({"system", std::move(system)});
  for (const Fields& message : body.objects("messages")) read_message(message, chat.messages);
  if (!chat.messages.empty() && chat.messages.back().role == "assistant") chat.ending = Chat::Ending::kContinueLast;
  read_tools(body, chat);
  chat.thinking = body.object("thinking").text("type").value_or("disabled") != "disabled";
  read_effort(body.object("output_config"), "effort", chat);
  return chat;
}

Json thinking_block(const std::string& text) { return {{"type", "thinking"}, {"thinking", text}, {"signature", ""}}; }
Json text_block(const std::string& text) { return {{"type", "text"}, {"text", text}}; }
Json call_block(const ToolCall& call, const Json& input) {
  return {{"type", "tool_use"}, {"id", fresh_id("toolu_")}, {"name", call.name}, {"input", input}};
}

Json ending_json(const Completion& completion) {
  const char* reason = completion.cut_short()            ? "max_tokens"
                       : !completion.reply.calls.empty() ? "tool_use"
                       : completion.stop                 ? "stop_sequence"
                                                         : "end_turn";
  return {{"stop_reason", reason}, {"stop_sequence", completion.stop ? Json(*completion.stop) : Json()}};
}

// Here the input's count leaves out what was cached.
Json usage_json(const Completion& completion) {
  return {{"input_tokens", completion.prompt_tokens - completion.outcome.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", completion.outcome.cached_tokens},
          {"output_tokens", completion.drawn_tokens}};
}

class MessageResponder final : public Responder {
 public:
  explicit MessageResponder(const Generation& generation)
      : message_({{"id", fresh_id("msg_")},
                  {"type", "message"},
                  {"role", "assistant"},
                  {"model", generation.model->name()},
                  {"content", Json::array()},
                  {"stop_reason", nullptr},
                  {"stop_sequence", nullptr},
                  {"usage", usage_json({.prompt_tokens = static_cast<int>(generation.prompts[0].tokens.size())})}}) {}

  Json whole(std::span<const Completion> choices) override {
    const Reply& reply = choices[0].reply;
    Json& content = message_["content"];
    if (!reply.reasoning.empty()) content.push_back(thinking_block(reply.reasoning));
    if (!reply.text.empty()) content.push_back(text_block(reply.text));
    for (const ToolCall& call : reply.calls) content.push_back(call_block(call, parse_json(call.arguments, call.name)));
    message_.update(ending_json(choices[0]));
    message_["usage"] = usage_json(choices[0]);
    return message_;
  }

  void begin() override { send_event("message_start", {{"message", message_}}); }

  void add(int /*choice*/, const Reply& piece, std::span<const TokenScore> /*scores*/) override {
    if (!piece.reasoning.empty()) {
      if (open_ != "thinking") open(thinking_block(""));
      send_delta("thinking_delta", "thinking", piece.reasoning);
    }
    if (!piece.text.empty()) {
      if (open_ != "text") open(text_block(""));
      send_delta("text_delta", "text", piece.text);
    }
    for (const ToolCall& call : piece.calls) {
      open(call_block(call, Json::object()));
      send_delta("input_json_delta", "partial_json", call.arguments);
    }
  }

  void end(std::span<const Completion> choices) override {
    close();
    send_event("message_delta", {{"delta", ending_json(choices[0])}, {"usage", usage_json(choices[0])}});
    send_event("message_stop", Json::object());
  }

  void keep_alive() override { send_event("ping", Json::object()); }
  void abort(const Failure& failure) override { send_event("error", anthropic_error(failure)); }

 private:
  void open(const Json& block) {
    close();
    open_ = block["type"].get<std::string>();
    send_event("content_block_start", {{"index", ++index_}, {"content_block", block}});
  }

  void send_delta(const char* type, const char* key, const std::string& text) {
    send_event("content_block_delta", {{"index", index_}, {"delta", {{"type", type}, {key, text}}}});
  }

  void close() {
    if (!open_.empty()) send_event("content_block_stop", {{"index", index_}});
  }

  Json message_;
  std::string open_;  // the type of the block that is being sent
  int index_ = -1;
};

}  // namespace

Json anthropic_error(const Failure& failure) {
  static const std::map<int, const char*> kTypes = {{400, "invalid_request_error"}, {401, "authentication_error"},
                                                    {403, "permission_error"},      {404, "not_found_error"},
                                                    {413, "request_too_large"},     {415, "invalid_request_error"},
                                                    {429, "rate_limit_error"},      {503, "overloaded_error"}};
  const char* type = kTypes.contains(failure.status) ? kTypes.at(failure.status) : "api_error";
  return {{"type", "error"}, {"error", {{"type", type}, {"message", failure.message}}}};
}

HttpResponse anthropic_messages(const Exchange& exchange) {
  const Fields& body = exchange.body;
  const Chat chat = read_messages(body);
  Generation generation{.model = exchange.model(), .stream = body.flag("stream").value_or(false)};
  generation.options = read_options(body, *generation.model);
  generation.options.guidance.reasoning_budget = body.object("thinking").integer("budget_tokens", 0);
  read_format(body.object("output_config").object("format"), generation.options);
  read_format(body.object("output_format"), generation.options);
  generation.prompts = {generation.model->prompt(chat)};
  const auto responder = std::make_shared<MessageResponder>(generation);
  return respond(exchange, std::move(generation), responder);
}

HttpResponse anthropic_count_tokens(const Exchange& exchange) {
  return json_response({{"input_tokens", exchange.model()->prompt(read_messages(exchange.body)).tokens.size()}});
}

}  // namespace ingot::server
