// The part of api/reading.h that is about messages, their images, and tools.
#include <algorithm>
#include <random>

#include "api/reading.h"
#include "base/base64.h"
#include "base/error.h"

namespace ingot {
namespace {

// Base64, perhaps in a data URL. Nothing is ever fetched.
ImageFile image_from(std::string_view text, const std::string& path) {
  constexpr std::string_view kEncoding = ";base64,";
  if (text.starts_with("data:") && text.find(kEncoding) != std::string_view::npos) {
    text.remove_prefix(text.find(kEncoding) + kEncoding.size());
  }
  std::optional<std::string> bytes = from_base64(text);
  if (!bytes) fail("{} must be a data URL or base64: Ingot fetches no address, and reads no path", path);
  return {path, std::make_shared<const std::string>(std::move(*bytes))};
}

// OpenAI's chat has an object with a `url`, its responses have a string, and Anthropic has a `source`.
ImageFile read_image(const Fields& part) {
  part.refuse({"file_id"});
  const bool is_text = part.is_text("image_url");
  const Fields holder = is_text ? part : part.object(part.find("source") != nullptr ? "source" : "image_url");
  const std::string_view key = is_text ? "image_url" : holder.find("data") != nullptr ? "data" : "url";
  ImageFile image = image_from(holder.required_text(key), holder.path(key));
  image.low_detail = holder.text("detail") == "low";
  return image;
}

bool is_image_part(const Fields& part) {
  const std::string type = part.required_text("type");
  return type == "image_url" || type == "input_image" || type == "image";
}

Message read_message(const Fields& given) {
  given.refuse({"audio", "function_call"});
  Message message{.role = read_role(given), .images = read_images(given)};
  add_content(given, "content", message);
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    message.reasoning = given.text(key).value_or(message.reasoning);
  }
  message.call_id = given.text("tool_call_id").value_or("");
  message.name = given.text("name").value_or(given.text("tool_name").value_or(""));
  for (const Fields& call : given.objects("tool_calls")) {
    const Fields function = call.object("function");
    message.calls.push_back({function.required_text("name"),
                             function.is_text("arguments") ? function.required_text("arguments")
                                                           : json_text(function.object("arguments").json()),
                             call.text("id").value_or("")});
  }
  return message;
}

}  // namespace

void add_part(const Fields& part, Message& message) {
  if (is_image_part(part)) return message.add_image(read_image(part));
  const std::string type = part.required_text("type");
  if (type != "text" && !type.ends_with("_text") && type != "refusal") part.unsupported("type");
  const bool follows_text = message.content.size() > (message.images.empty() ? 0 : message.images.back().at);
  message.content += (follows_text ? "\n" : "") + part.required_text(type == "refusal" ? "refusal" : "text");
}

void add_content(const Fields& given, std::string_view key, Message& message) {
  if (given.is_text(key)) {
    message.content += given.required_text(key);
  } else {
    for (const Fields& part : given.objects(key)) add_part(part, message);
  }
}

std::string read_content(const Fields& message, std::string_view key) {
  Message read;
  add_content(message, key, read);
  if (!read.images.empty()) fail("{} cannot hold an image", message.path(key));
  return read.content;
}

std::vector<Message::Image> read_images(const Fields& parent) {
  std::vector<Message::Image> images;
  for (const std::string& text : parent.texts("images")) {
    images.push_back({0, image_from(text, formatted("{}[{}]", parent.path("images"), images.size()))});
  }
  return images;
}

std::string read_role(const Fields& message) {
  std::string role = message.required_text("role");
  if (role == "developer") return "system";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") message.unsupported("role");
  return role;
}

Tool read_tool(const Fields& function, std::string_view schema_key) {
  Tool tool{function.required_text("name"), function.text("description").value_or(""),
            function.object(schema_key).json(), function.flag("strict").value_or(false)};
  if (tool.parameters.empty()) tool.parameters = {{"type", "object"}, {"properties", Json::object()}};
  return tool;
}

Chat read_chat(const Fields& body) {
  Chat chat{.variables = body.object("chat_template_kwargs").json()};
  for (const Fields& message : body.objects("messages")) chat.messages.push_back(read_message(message));
  for (const Fields& tool : body.objects("tools")) {
    tool.refuse_unless({"type"}, "function");
    chat.tools.push_back(read_tool(tool.object("function"), "parameters"));
  }
  chat.thinking = body.object("chat_template_kwargs").flag("enable_thinking");
  chat.trusted = body.flag("parse_special").value_or(false);
  if (!body.flag("add_generation_prompt").value_or(true)) chat.ending = Chat::Ending::kNothing;
  if (body.flag("continue_final_message").value_or(false)) chat.ending = Chat::Ending::kContinueLast;
  return chat;
}

Chat read_openai_chat(const Fields& body) {
  Chat chat = read_chat(body);
  read_tool_choice(body, chat);
  // Gateways and makers' own services spell this in their own ways.
  if (const std::optional<bool> thinks = body.flag("enable_thinking")) chat.thinking = thinks;
  if (const auto type = body.object("thinking").text("type")) chat.thinking = type != "disabled";
  read_effort(body.object("reasoning"), "effort", chat);
  read_effort(body, "reasoning_effort", chat);
  read_verbosity(body, chat);
  return chat;
}

Json call_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

std::string fresh_id(std::string_view prefix) {
  constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
  std::random_device random;
  std::string id(prefix);
  for (int i = 0; i < 24; ++i) id += kAlphabet[random() % kAlphabet.size()];
  return id;
}

void read_tool_choice(const Fields& body, Chat& chat) {
  chat.parallel_calls = body.flag("parallel_tool_calls").value_or(true);
  if (body.find("tool_choice") == nullptr || body.required("tool_choice") == "auto") return;
  chat.tool_choice = body.required("tool_choice") == "none" ? Chat::ToolChoice::kNone : Chat::ToolChoice::kRequired;
  if (body.is_text("tool_choice")) {
    if (chat.tool_choice == Chat::ToolChoice::kRequired) body.refuse_unless({"tool_choice"}, "required");
    return;
  }
  const Fields choice = body.object("tool_choice");
  if (choice.text("type") != "custom") choice.refuse_unless({"type"}, "function");
  chat.required_tool = (choice.find("function") != nullptr ? choice.object("function") : choice).required_text("name");
}

void read_effort(const Fields& parent, std::string_view key, Chat& chat) {
  constexpr std::string_view kLevels[] = {"none", "minimal", "low", "medium", "high", "xhigh", "max"};
  const std::optional<std::string> effort = parent.text(key);
  if (!effort) return;
  if (std::ranges::count(kLevels, *effort) == 0) parent.wrong(key, "one of " + joined(kLevels));
  chat.thinking = chat.thinking.value_or(effort != "none");
  if (effort != "none") chat.effort = effort == "minimal" ? "low" : *effort;
}

void read_verbosity(const Fields& parent, Chat& chat) {
  const std::string verbosity = parent.text("verbosity").value_or("medium");
  if (verbosity == "medium") return;
  if (verbosity != "low" && verbosity != "high") parent.wrong("verbosity", "low, medium or high");
  chat.messages.insert(chat.messages.begin(), {"system", verbosity == "low" ? "Answer briefly." : "Answer in detail."});
}

}  // namespace ingot
