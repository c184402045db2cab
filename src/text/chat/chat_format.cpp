#include "text/chat/chat_format.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/sha256.h"
#include "text/chat/call_reader.h"

namespace ingot {
namespace {

// Whether the template renders messages of these roles, all of them, and in order.
bool keeps_in_order(const ChatTemplate& chat_template, std::initializer_list<const char*> roles) {
  Json messages = Json::array();
  for (const char* role : roles)
    messages.push_back({{"role", role}, {"content", formatted("probe{}", messages.size())}});
  try {
    const std::string text = chat_template.render({{"messages", messages}, {"add_generation_prompt", true}}).text;
    size_t at = 0;
    for (size_t i = 0; i < roles.size(); ++i) at = text.find(formatted("probe{}", i), at);
    return at != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

void append_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

void append_content(Message& message, const Message& more) {
  for (const auto& [at, file] : more.images) message.images.push_back({message.content.size() + at, file});
  message.content += more.content;
}

// With images it is a list of parts, as Transformers' processors give it.
Json content_json(const Message& message) {
  if (message.images.empty()) return message.content;
  Json parts = Json::array();
  size_t done = 0;
  const auto add_text = [&](size_t end) {
    if (end > done) parts.push_back({{"type", "text"}, {"text", message.content.substr(done, end - done)}});
    done = end;
  };
  for (const Message::Image& image : message.images) {
    add_text(image.at);
    parts.push_back({{"type", "image"}});
  }
  add_text(message.content.size());
  return parts;
}

Json function_json(const Tool& tool) {
  return {{"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}};
}

std::string describe_tools(std::span<const Tool> tools, const CallFormat& format) {
  std::string text = "You can call these tools:\n";
  for (const Tool& tool : tools) text += json_text(function_json(tool)) + "\n";
  return formatted("{}\nTo call one, write its name and its arguments like this:\n{}{{\"key\": \"value\"}}{}", text,
                   format.header("tool_name"), format.footer());
}

// For a template that knows nothing of tools.
void spell_out_calls(Message& message, const CallFormat& format) {
  for (const ToolCall& call : std::exchange(message.calls, {})) {
    append_paragraph(message.content, format.header(call.name) + call.arguments + format.footer());
  }
  if (message.role != "tool") return;
  const Message result = std::exchange(message, {"user", "<tool_response>\n"});
  append_content(message, result);
  message.content += "\n</tool_response>";
}

// Some templates print the name of the tool that a message answers, which most protocols leave out.
void name_results(std::vector<Message>& messages) {
  std::map<std::string, std::string> names;
  for (Message& message : messages) {
    for (const ToolCall& call : message.calls) names[call.id] = call.name;
    if (message.role == "tool" && message.name.empty()) message.name = names[message.call_id];
  }
}

std::shared_ptr<const std::vector<Tool>> callable_tools(const Chat& chat) {
  std::vector<Tool> tools;
  for (const Tool& tool : chat.tools) {
    if (!is_tool_name(tool.name)) {
      fail("tools: a name is up to 256 letters, digits and _-./, not '{}'", tool.name.substr(0, 60));
    }
    if (chat.tool_choice != Chat::ToolChoice::kNone && chat.required_tool.value_or(tool.name) == tool.name) {
      tools.push_back(tool);
    }
  }
  if (tools.empty() && chat.tool_choice == Chat::ToolChoice::kRequired) {
    fail("tool_choice asks for {}, but tools has no such thing", chat.required_tool.value_or("a tool"));
  }
  return std::make_shared<const std::vector<Tool>>(std::move(tools));
}

bool ends_with_marker(const MarkedText& prompt, std::string_view marker) {
  const size_t end = prompt.text.find_last_not_of(kWhiteSpace) + 1;
  const bool is_trusted = prompt.untrusted.empty() || prompt.untrusted.back().end < end;
  return is_trusted && std::string_view(prompt.text).substr(0, end).ends_with(marker);
}

}  // namespace

ChatFormat::ChatFormat(ChatTemplate chat_template)
    : template_(std::move(chat_template)),
      reasoning_(find_reasoning_format(template_.source())),
      calls_(find_call_format(template_.source())),
      lists_tools_(calls_ != nullptr && template_.source().find("tools") != std::string::npos),
      wants_short_ids_(template_.source().find("length != 9") != std::string::npos),
      takes_first_system_(keeps_in_order(template_, {"system", "user"})),
      takes_later_system_(keeps_in_order(template_, {"system", "user", "system"})) {}

// A system message that the template would refuse, drop or move becomes the user's, where it stands: moving it would
// change the start of the prompt, which the cache holds.
std::vector<Message> ChatFormat::fitted(std::vector<Message> messages, std::span<const Tool> tools) const {
  name_results(messages);
  if (!tools.empty() && !lists_tools_) {
    const auto first_turn = std::ranges::find_if(messages, [](const Message& given) { return given.role != "system"; });
    messages.insert(first_turn, {"system", describe_tools(tools, call_format())});
  }
  std::vector<Message> result;
  bool last_was_recast = false;
  bool opening = true;
  for (Message& message : messages) {
    const std::string role = message.role;
    opening &= role == "system";
    if (calls_ == nullptr) spell_out_calls(message, call_format());
    if (role == "system" && !(opening ? takes_first_system_ : takes_later_system_)) message.role = "user";
    const bool recast = message.role != role;
    if (!result.empty() && result.back().role == message.role && (opening || recast || last_was_recast)) {
      if (!result.back().content.empty() && !message.content.empty()) result.back().content += "\n\n";
      append_content(result.back(), message);
    } else {
      result.push_back(std::move(message));
    }
    last_was_recast = recast;
  }
  return result;
}

Json ChatFormat::message_json(const Message& message) const {
  const auto id_of = [&](const std::string& id) {
    constexpr size_t kShortId = 9;
    if (!wants_short_ids_ || id.size() == kShortId) return id;
    return sha256(id).substr(0, kShortId);
  };
  Json json = {{"role", message.role}, {"content", content_json(message)}};
  if (!message.name.empty()) json["name"] = message.name;
  if (message.role == "tool") json["tool_call_id"] = id_of(message.call_id);
  // gpt-oss has one place for what precedes a call, and its template refuses two.
  const std::string field(reasoning_format().field);
  const bool place_is_taken = field == "thinking" && !message.calls.empty() && !message.content.empty();
  if (!message.reasoning.empty() && !place_is_taken) json[field] = message.reasoning;
  for (const ToolCall& call : message.calls) {
    const Json arguments = parse_json(call.arguments.empty() ? "{}" : call.arguments, "the arguments of " + call.name);
    json["tool_calls"].push_back(
        {{"id", id_of(call.id)}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", arguments}}}});
  }
  return json;
}

Json ChatFormat::variables(const Chat& chat) const {
  Json variables = chat.variables;
  for (const auto& [key, value] : variables.get_ref<const Json::object_t&>()) {
    if (key.ends_with("_token") || key == "messages" || key == "tools" || key == "add_generation_prompt") {
      fail("a request may not set the template's variable {}", key);
    }
  }
  std::vector<Message> messages = chat.messages;
  if (chat.ending == Chat::Ending::kContinueLast) messages.pop_back();
  std::span<const Tool> tools = chat.tools;
  if (chat.tool_choice == Chat::ToolChoice::kNone) tools = {};

  variables["messages"] = Json::array();
  for (const Message& message : fitted(std::move(messages), tools))
    variables["messages"].push_back(message_json(message));
  for (const Tool& tool : tools) {
    if (lists_tools_) variables["tools"].push_back({{"type", "function"}, {"function", function_json(tool)}});
  }
  variables["add_generation_prompt"] = chat.ending != Chat::Ending::kNothing;
  if (chat.thinking) variables.emplace("enable_thinking", *chat.thinking);
  if (chat.effort) variables.emplace("reasoning_effort", *chat.effort);
  return variables;
}

// Finds where the template left the reply, and takes it past the reasoning if there is to be none.
void ChatFormat::open_reply(const Chat& chat, ChatPrompt& prompt) const {
  const ReasoningFormat& format = reasoning_format();
  std::string& text = prompt.text.text;
  const bool opened = ends_with_marker(prompt.text, format.open);
  const bool continues = chat.ending == Chat::Ending::kContinueLast;
  const bool declines = continues || chat.thinking == false;
  const bool always_reasons = !format.answer_lead.empty();
  if (declines && (opened || always_reasons)) {
    text += formatted("{}{}{}", opened ? "" : format.open, format.close, format.after);
  }
  prompt.syntax.reasoning = &format;
  prompt.syntax.start = opened && !declines ? OutputSyntax::Part::kReasoning : OutputSyntax::Part::kOpening;
  prompt.syntax.may_reason = reasons() && !opened && !declines && !ends_with_marker(prompt.text, format.close);
  if (!continues) return;
  text += format.answer_lead;
  const std::string& begun = chat.messages.back().content;
  if (!begun.empty()) prompt.text.untrusted.push_back({text.size(), text.size() + begun.size()});
  text += begun;
  prompt.syntax.start = OutputSyntax::Part::kText;
}

ChatPrompt ChatFormat::prompt(const Chat& chat) const {
  if (chat.messages.empty()) fail("messages must not be empty");
  const Message& last = chat.messages.back();
  if (chat.ending == Chat::Ending::kContinueLast && (last.role != "assistant" || !last.calls.empty())) {
    fail("the last message can be continued only if it is the assistant's, and calls no tool");
  }
  ChatPrompt prompt;
  prompt.syntax.tools = callable_tools(chat);
  if (!prompt.syntax.tools->empty()) prompt.syntax.calls = &call_format();
  prompt.syntax.must_call = chat.tool_choice == Chat::ToolChoice::kRequired;
  prompt.syntax.one_call = !chat.parallel_calls;
  prompt.text = template_.render(variables(chat));
  open_reply(chat, prompt);
  if (chat.trusted) prompt.text.untrusted.clear();
  return prompt;
}

}  // namespace ingot
