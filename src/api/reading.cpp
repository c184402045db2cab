#include "api/reading.h"

#include <charconv>
#include <random>

#include "api/work.h"
#include "base/base64.h"
#include "base/error.h"

namespace ingot {
namespace {

// What other servers offer, under their names.
void refuse_unsupported(const Fields& settings) {
  settings.refuse({"lora_request",
                   "chat_template",
                   "documents",
                   "mirostat",
                   "dry_multiplier",
                   "xtc_probability",
                   "dynatemp_range",
                   "top_a",
                   "min_keep",
                   "samplers",
                   "use_beam_search",
                   "min_tokens",
                   "bad_words",
                   "allowed_token_ids",
                   "stop_token_ids",
                   "logits_processors",
                   "include_stop_str_in_output",
                   "truncate_prompt_tokens",
                   "prompt_embeds",
                   "guided_choice",
                   "grammar_lazy",
                   "n_probs",
                   "suffix"});
  settings.refuse_unless({"typical_p", "tfs_z", "best_of", "length_penalty"}, 1);
  settings.refuse_unless({"top_n_sigma"}, -1);
  settings.refuse_unless({"skip_special_tokens"}, true);
  settings.refuse_unless({"prompt_logprobs"}, nullptr);
  settings.object("structured_outputs").refuse({"choice", "structural_tag", "json_object"});
}

void read_bias(const Fields& biases, Sampling& sampling) {
  for (const auto& [key, value] : biases.json().get_ref<const Json::object_t&>()) {
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size())
      fail("{} is not a token id", biases.path(key.substr(0, 60)));
    sampling.bias[token] = biases.number(key).value_or(0);
  }
}

Sampling read_sampling(const Fields& settings, Sampling sampling) {
  const auto set = [&](std::string_view key, float& field) { field = settings.number(key).value_or(field); };
  set("temperature", sampling.draw.temperature);
  set("top_p", sampling.draw.top_p);
  set("min_p", sampling.draw.min_p);
  set("repetition_penalty", sampling.repetition_penalty);
  set("repeat_penalty", sampling.repetition_penalty);
  set("presence_penalty", sampling.presence_penalty);
  set("frequency_penalty", sampling.frequency_penalty);
  if (sampling.repetition_penalty != 1) settings.refuse_unless({"repeat_last_n"}, -1);
  sampling.draw.top_k = std::max(0, settings.integer("top_k", -1).value_or(sampling.draw.top_k));
  read_bias(settings.object("logit_bias"), sampling);
  const Json* seed = settings.find("seed");
  if (seed != nullptr && !seed->is_number_integer()) settings.wrong("seed", "a whole number");
  sampling.draw.seed = seed == nullptr || json_text(*seed) == "-1" ? std::random_device()() : seed->get<uint64_t>();
  return sampling;
}

void constrain(CompletionOptions& options, Grammar grammar) {
  if (options.guidance.answer) fail("a request may have only one of a format, a schema, a regex and a grammar");
  options.guidance.answer = std::move(grammar);
}

void read_constraints(const Fields& parent, CompletionOptions& options) {
  for (const char* key : {"json", "json_schema", "guided_json"}) {
    if (parent.find(key) != nullptr) constrain(options, read_schema(parent, key));
  }
  for (const std::string_view key : {"regex", "guided_regex", "grammar", "guided_grammar"}) {
    const std::string source = parent.text(key).value_or("");
    const auto compile = key.ends_with("regex") ? Grammar::from_regex : Grammar::from_gbnf;
    if (!source.empty()) constrain(options, within(parent.path(key), [&] { return compile(source); }));
  }
}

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

CompletionOptions read_options(const Fields& settings, const ServedModel& model) {
  refuse_unsupported(settings);
  CompletionOptions options{.sampling = read_sampling(settings, model.defaults()),
                            .stops = settings.texts(settings.find("stop") != nullptr ? "stop" : "stop_sequences"),
                            .ignore_end = settings.flag("ignore_eos").value_or(false)};
  for (const char* key : {"n_predict", "num_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    const int most = settings.integer(key, std::string_view(key).ends_with("predict") ? -2 : 0).value_or(-1);
    if (most >= 0) options.max_tokens = most;
  }
  read_constraints(settings, options);
  read_constraints(settings.object("structured_outputs"), options);
  read_format(settings.object("response_format"), options);
  return options;
}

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

Grammar read_schema(const Fields& parent, std::string_view key) {
  const Json& schema = parent.required(key);
  return within(parent.path(key), [&] { return Grammar::from_json_schema(schema); });
}

Grammar any_json_object() { return Grammar::from_json_schema({{"type", "object"}}); }

void read_format(const Fields& format, CompletionOptions& options) {
  if (format.json().empty()) return;
  const std::string type = format.required_text("type");
  if (type == "text") return;
  if (type != "json_object" && type != "json_schema") format.unsupported("type");
  const Fields holder = format.find("json_schema") != nullptr ? format.object("json_schema") : format;
  const bool has_schema = type == "json_schema" || holder.find("schema") != nullptr;
  constrain(options, has_schema ? read_schema(holder, "schema") : any_json_object());
}

std::vector<AdapterChoice> read_adapter_choices(const Fields& body, int offered) {
  std::vector<AdapterChoice> chosen;
  for (const Fields& choice : body.objects("lora")) {
    choice.required("id");
    const int id = *choice.integer("id", 0);
    if (id >= offered) fail("{} is {}, but there are {} adapters", choice.path("id"), id, offered);
    chosen.push_back({id, choice.number("scale").value_or(1)});
  }
  return chosen;
}

std::vector<Token> read_tokens(const Json& list, std::string_view path) {
  if (!list.is_array()) fail("{} must be a list of token ids, not of type {}", path, list.type_name());
  std::vector<Token> tokens;
  for (const Json& id : list) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() > std::numeric_limits<Token>::max()) {
      fail("{}[{}] must be a token id, not {}", path, tokens.size(), json_text(id).substr(0, 60));
    }
    tokens.push_back(id.get<Token>());
  }
  return tokens;
}

std::string spelled_out(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  for (const Token token : tokens) require_between("a token id", token, 0, tokenizer.size() - 1);
  return tokenizer.decode(tokens, {.keep_control = true});
}

std::vector<Input> read_inputs(const Fields& body, std::string_view key) {
  if (body.is_text(key)) return {body.required_text(key)};
  const Json& list = body.required(key);
  if (!list.is_array() || list.empty()) body.wrong(key, "a string, token ids, or a list of either");
  if (list.front().is_number()) return {read_tokens(list, key)};
  require_between(formatted("the length of {}", key), list.size(), 1, kMaxBatch);
  std::vector<Input> inputs;
  for (const Json& item : list) {
    inputs.push_back(item.is_string() ? Input(item.get<std::string>())
                                      : Input(read_tokens(item, formatted("{}[{}]", key, inputs.size()))));
  }
  return inputs;
}

}  // namespace ingot
