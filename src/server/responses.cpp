// OpenAI's responses. Nothing is stored, so each request carries its whole conversation.
#include "api/reading.h"
#include "base/error.h"
#include "server/generation.h"

namespace ingot::server {
namespace {

// The model sees only functions. This is what one of them is to the client.
struct ToolOrigin {
  std::string name;
  std::optional<std::string> space;
  bool custom = false;  // it takes free text, which the model gives as the argument `input`
};
using ToolOrigins = std::map<std::string, ToolOrigin>;

std::string flat_name(const std::optional<std::string>& space, const std::string& name) {
  return !space ? name : *space + (space->ends_with("__") ? "" : "__") + name;
}

void read_tools(const Fields& parent, const std::optional<std::string>& space, Chat& chat, ToolOrigins& origins) {
  for (const Fields& given : parent.objects("tools")) {
    const std::string type = given.required_text("type");
    if (type == "namespace" && !space) {
      read_tools(given, given.required_text("name"), chat, origins);
      continue;
    }
    // Agents offer this by default. A model may decline any tool, and here it always does.
    if (type.starts_with("web_search")) continue;
    if (type != "function" && type != "custom") given.unsupported("type");
    Tool tool = read_tool(given, "parameters");
    if (type == "custom") {
      const std::optional<std::string> grammar = given.object("format").text("definition");
      if (grammar) tool.description += "\nThe input must follow this grammar:\n" + *grammar;
      tool.parameters = {
          {"type", "object"}, {"properties", {{"input", {{"type", "string"}}}}}, {"required", Json::array({"input"})}};
    }
    origins[flat_name(space, tool.name)] = {tool.name, space, type == "custom"};
    tool.name = flat_name(space, tool.name);
    chat.tools.push_back(std::move(tool));
  }
}

// Reasoning, text and calls come as separate items, which together are one message.
void read_item(const Fields& item, std::vector<Message>& messages) {
  const auto turn = [&](bool begins_anew) -> Message& {
    if (messages.empty() || messages.back().role != "assistant" || begins_anew) messages.push_back({"assistant"});
    return messages.back();
  };
  const bool has_spoken = !messages.empty() && (!messages.back().content.empty() || !messages.back().calls.empty());
  const std::string type = item.text("type").value_or("message");
  if (type == "message" && read_role(item) == "assistant") {
    turn(has_spoken).content = read_content(item, "content");
  } else if (type == "message") {
    add_content(item, "content", messages.emplace_back(read_role(item)));
  } else if (type == "reasoning") {
    const std::string text = read_content(item, "content");
    turn(has_spoken).reasoning += text.empty() ? item.text("encrypted_content").value_or("") : text;
  } else if (type == "function_call" || type == "custom_tool_call") {
    turn(false).calls.push_back({flat_name(item.text("namespace"), item.required_text("name")),
                                 type == "function_call" ? item.required_text("arguments")
                                                         : json_text({{"input", item.required_text("input")}}),
                                 item.required_text("call_id")});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = "tool", .call_id = item.required_text("call_id")});
    add_content(item, "output", messages.back());
  } else {
    item.unsupported("type");
  }
}

// A whole response is built by the same steps as a stream, whose events then go unsent.
class ItemsResponder final : public Responder {
 public:
  ItemsResponder(const Fields& body, const Generation& generation, ToolOrigins origins)
      : origins_(std::move(origins)),
        streams_(generation.stream),
        response_({{"id", fresh_id("resp_")},
                   {"object", "response"},
                   {"created_at", unix_time()},
                   {"status", "in_progress"},
                   {"model", generation.model->name()},
                   {"output", Json::array()},
                   {"error", nullptr},
                   {"incomplete_details", nullptr},
                   {"store", false},
                   {"tools", body.json().value("tools", Json::array())},
                   {"tool_choice", body.json().value("tool_choice", Json("auto"))},
                   {"parallel_tool_calls", body.flag("parallel_tool_calls").value_or(true)}}) {}

  Json whole(std::span<const Completion> choices) override {
    add(0, choices[0].reply, {});
    end(choices);
    return response_;
  }

  void begin() override {
    send("response.created", {{"response", response_}});
    keep_alive();
  }

  void add(int /*choice*/, const Reply& piece, std::span<const TokenScore> /*scores*/) override {
    if (!piece.reasoning.empty()) add_text("reasoning_text", piece.reasoning);
    if (!piece.text.empty()) add_text("output_text", piece.text);
    for (const ToolCall& call : piece.calls) add_call(call);
  }

  void end(std::span<const Completion> choices) override {
    const Completion& completion = choices[0];
    const std::string status = completion.cut_short() ? "incomplete" : "completed";
    close_text(status);
    response_["status"] = status;
    if (completion.cut_short()) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = {{"input_tokens", completion.prompt_tokens},
                          {"input_tokens_details", {{"cached_tokens", completion.outcome.cached_tokens}}},
                          {"output_tokens", completion.drawn_tokens},
                          {"output_tokens_details", {{"reasoning_tokens", completion.reasoning_tokens}}},
                          {"total_tokens", completion.prompt_tokens + completion.drawn_tokens}};
    send("response." + status, {{"response", response_}});
  }

  // Codex times the gaps between events, and a comment is not one.
  void keep_alive() override { send("response.in_progress", {{"response", response_}}); }

  void abort(const Failure& failure) override {
    response_["status"] = "failed";
    response_["error"] = {{"code", failure.overflow ? "context_length_exceeded" : "server_error"},
                          {"message", failure.message}};
    send("response.failed", {{"response", response_}});
  }

 private:
  void send(const std::string& type, Json members) {
    members["sequence_number"] = events_++;
    if (streams_) send_event(type, members);
  }

  void send_about_item(const std::string& type, Json members) {
    members["output_index"] = response_["output"].size();
    if (!members.contains("item")) members["item_id"] = item_["id"];
    if (!members.contains("item") && !part_.is_null()) members["content_index"] = 0;
    send("response." + type, std::move(members));
  }

  void open_item(Json item) {
    close_text("completed");
    item_ = std::move(item);
    item_["status"] = "in_progress";
    send_about_item("output_item.added", {{"item", item_}});
  }

  void close_item(const std::string& status) {
    item_["status"] = status;
    send_about_item("output_item.done", {{"item", item_}});
    response_["output"].push_back(item_);
  }

  void add_text(const std::string& type, const std::string& text) {
    if (part_.is_null() || part_["type"] != type) {
      const bool reasons = type == "reasoning_text";
      open_item(
          reasons
              ? Json{{"id", fresh_id("rs_")},
                     {"type", "reasoning"},
                     {"summary", Json::array()},
                     {"content", Json::array()}}
              : Json{{"id", fresh_id("msg_")}, {"type", "message"}, {"role", "assistant"}, {"content", Json::array()}});
      part_ = {{"type", type}, {"text", ""}};
      if (!reasons) part_["annotations"] = Json::array();
      send_about_item("content_part.added", {{"part", part_}});
    }
    part_["text"].get_ref<std::string&>() += text;
    send_about_item(type + ".delta", {{"delta", text}, {"logprobs", Json::array()}});
  }

  void close_text(const std::string& status) {
    if (part_.is_null()) return;
    send_about_item(part_["type"].get<std::string>() + ".done", {{"text", part_["text"]}, {"logprobs", Json::array()}});
    send_about_item("content_part.done", {{"part", part_}});
    // Clients hand back only this field of a reasoning item. It holds nothing that they have not seen.
    if (item_["type"] == "reasoning") item_["encrypted_content"] = part_["text"];
    item_["content"].push_back(std::exchange(part_, nullptr));
    close_item(status);
  }

  void add_call(const ToolCall& call) {
    const ToolOrigin origin = origins_.contains(call.name) ? origins_.at(call.name) : ToolOrigin{call.name};
    std::string value = call.arguments;
    if (origin.custom) {
      const Json arguments = parse_json(call.arguments, call.name);
      if (Fields(arguments).is_text("input")) value = arguments["input"].get<std::string>();
    }
    const std::string type = origin.custom ? "custom_tool_call" : "function_call";
    const std::string key = origin.custom ? "input" : "arguments";
    Json item = {
        {"id", fresh_id("fc_")}, {"type", type}, {"call_id", fresh_id("call_")}, {"name", origin.name}, {key, ""}};
    if (origin.space) item["namespace"] = *origin.space;
    open_item(std::move(item));
    send_about_item(formatted("{}_{}.delta", type, key), {{"delta", value}});
    send_about_item(formatted("{}_{}.done", type, key), {{"name", origin.name}, {key, value}});
    item_[key] = value;
    close_item("completed");
  }

  ToolOrigins origins_;
  bool streams_;
  Json response_;
  Json item_;
  Json part_;  // null unless text is being sent
  int events_ = 0;
};

Chat read_input(const Fields& body, ToolOrigins& origins) {
  body.refuse({"previous_response_id", "conversation", "background", "prompt", "top_logprobs"});
  if (std::ranges::count(body.texts("include"), "message.output_text.logprobs") > 0) body.unsupported("include");
  Chat chat{.variables = body.object("chat_template_kwargs").json()};
  if (const auto instructions = body.text("instructions")) chat.messages.push_back({"system", *instructions});
  if (body.required("input").is_string()) {
    chat.messages.push_back({"user", body.required_text("input")});
  } else {
    for (const Fields& item : body.objects("input")) read_item(item, chat.messages);
  }
  read_tools(body, std::nullopt, chat, origins);
  read_tool_choice(body, chat);
  read_effort(body.object("reasoning"), "effort", chat);
  read_verbosity(body.object("text"), chat);
  return chat;
}

}  // namespace

HttpResponse openai_responses(const Exchange& exchange) {
  const Fields& body = exchange.body;
  ToolOrigins origins;
  const Chat chat = read_input(body, origins);
  const bool streams = body.flag("stream").value_or(false);
  Generation generation{.model = exchange.model(), .stream = streams};
  generation.options = read_options(body, *generation.model);
  read_format(body.object("text").object("format"), generation.options);
  generation.prompts = {generation.model->prompt(chat)};
  const auto responder = std::make_shared<ItemsResponder>(body, generation, std::move(origins));
  try {
    return respond(exchange, std::move(generation), responder);
  } catch (const Error& error) {
    // Codex compacts its history only when it hears of an overflow in this way.
    if (!streams || error.kind() != Error::Kind::kContextFull) throw;
    responder->begin();
    responder->abort(failure_of(error));
    return {.content_type = responder->content_type(), .body = responder->output};
  }
}

}  // namespace ingot::server
