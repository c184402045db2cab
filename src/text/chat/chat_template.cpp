#include "text/chat/chat_template.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "text/jinja/template.h"
#include "text/jinja/text.h"

namespace ingot {
namespace {

using jinja::Value;
using Texts = std::map<std::string, std::string>;

// A template's variable, and the word in its GGUF key, whose misspelling is the format's.
constexpr std::pair<const char*, const char*> kSpecialTokens[] = {
    {"bos_token", "bos"},     {"eos_token", "eos"}, {"unk_token", "unknown"}, {"sep_token", "seperator"},
    {"pad_token", "padding"}, {"cls_token", "cls"}, {"mask_token", "mask"}};

// Templates build control tokens from these, as in '<|' + role + '|>'. Naming one is what a role is for.
constexpr std::string_view kStandardRoles[] = {"system",   "developer", "user",  "assistant",  "tool",
                                               "function", "ipython",   "model", "observation"};

Value untrusted(std::string_view text) {
  MarkedText marked;
  jinja::append(marked, text, /*untrusted=*/true);
  return marked;
}

// Where a value lies, as far as that decides whether to trust it.
enum class Place { kVariables, kMessages, kMessage, kRole, kSpecialToken, kElsewhere };

Place place_of_member(Place object, std::string_view key) {
  if (object == Place::kMessage && key == "role") return Place::kRole;
  if (object != Place::kVariables) return Place::kElsewhere;
  const bool is_token = std::ranges::any_of(kSpecialTokens, [&](const auto& token) { return key == token.first; });
  return is_token ? Place::kSpecialToken : key == "messages" ? Place::kMessages : Place::kElsewhere;
}

Value from_json(const Json& json, Place place) {
  const jinja::Nesting nesting;
  if (json.is_string()) {
    const auto& text = json.get_ref<const std::string&>();
    const bool is_standard_role = place == Place::kRole && std::ranges::count(kStandardRoles, text) > 0;
    return is_standard_role || place == Place::kSpecialToken ? Value(text) : untrusted(text);
  }
  if (json.is_array()) {
    jinja::Items items;
    for (const Json& item : json)
      items.push_back(from_json(item, place == Place::kMessages ? Place::kMessage : Place::kElsewhere));
    return items;
  }
  if (json.is_object()) {
    jinja::Members members;
    for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
      members.emplace_back(untrusted(key), from_json(member, place_of_member(place, key)));
    }
    return members;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned()) return json.get<uint64_t>();
  return json.is_number() ? Value(json.get<int64_t>()) : Value(nullptr);
}

// Some real templates search the whole conversation for each of its messages.
int64_t steps_for_conversation(const Json* messages) {
  constexpr int64_t kStepsPerPair = 100;
  constexpr size_t kMostMessagesCounted = 3000;
  const int64_t count = messages == nullptr ? 0 : std::min(messages->size(), kMostMessagesCounted);
  return kStepsPerPair * count * count;
}

std::string text_of(const Json* value, std::string_view field) {
  if (value == nullptr || !value->is_string()) fail("{} must be a string", field);
  return *value;
}

Texts gguf_special_tokens(const Json& metadata) {
  Texts tokens;
  const Json* vocabulary = find_member(metadata, "tokenizer.ggml.tokens");
  if (vocabulary == nullptr || !vocabulary->is_array()) return tokens;
  for (const auto& [variable, word] : kSpecialTokens) {
    const Json* id = find_member(metadata, formatted("tokenizer.ggml.{}_token_id", word));
    // Some files say "none" with an id outside the vocabulary.
    if (id == nullptr || !id->is_number_integer() || id->get<uint64_t>() >= vocabulary->size()) continue;
    tokens[variable] = text_of(&(*vocabulary)[id->get<size_t>()], "each of tokenizer.ggml.tokens");
  }
  return tokens;
}

// Any member named like `image_token` is a variable. Its value is a string, or an object with `content`.
void add_special_tokens(const Json& object, Texts& tokens) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    const Json* text = value.is_object() ? find_member(value, "content") : &value;
    if (key.ends_with("_token") && text != nullptr && text->is_string()) tokens[key] = text->get<std::string>();
  }
}

Texts special_tokens(const Checkpoint& checkpoint) {
  if (checkpoint.format == Checkpoint::Format::kGguf) return gguf_special_tokens(checkpoint.config);
  const Json config = checkpoint.read_json("tokenizer_config.json");
  Texts tokens;
  add_special_tokens(config, tokens);
  if (const Json* extra = find_member(config, "extra_special_tokens")) add_special_tokens(*extra, tokens);
  // Transformers reads the older file only beside a config of the older kind.
  if (find_member(config, "added_tokens_decoder") == nullptr) {
    add_special_tokens(checkpoint.read_json("special_tokens_map.json"), tokens);
  }
  return tokens;
}

// The member `chat_template`: a string, or a list of {name, template}.
Texts templates_in(const Json& config) {
  const Json* found = find_member(config, "chat_template");
  if (found == nullptr) return {};
  if (!found->is_array()) return {{"default", text_of(found, "chat_template")}};
  Texts templates;
  for (const Json& entry : *found) {
    templates[text_of(find_member(entry, "name"), "the name of a chat_template")] =
        text_of(find_member(entry, "template"), "the template of a chat_template");
  }
  return templates;
}

}  // namespace

// Files take precedence over the tokenizer's config, as in Transformers.
Texts chat_template_sources(const Checkpoint& checkpoint) {
  constexpr std::array<const char*, 3> kPlaces[] = {
      {"default", "tokenizer.chat_template", "chat_template.jinja"},
      {"tool_use", "tokenizer.chat_template.tool_use", "additional_chat_templates/tool_use.jinja"}};
  Texts templates;
  for (const auto& [name, key, file_name] : kPlaces) {
    if (const Json* value = find_member(checkpoint.config, key)) templates[name] = text_of(value, key);
    if (const auto file = checkpoint.find_file(file_name)) templates[name] = read_text_file(*file);
  }
  if (templates.empty()) templates = templates_in(checkpoint.read_json("tokenizer_config.json"));
  return templates.empty() ? templates_in(checkpoint.read_json("chat_template.json")) : templates;
}

std::optional<ChatTemplate> ChatTemplate::from_checkpoint(const Checkpoint& checkpoint) {
  const std::string origin = "the chat template of " + checkpoint.path.string();
  const Texts sources = within(origin, [&] { return chat_template_sources(checkpoint); });
  if (sources.empty()) return std::nullopt;
  if (!sources.contains("default")) fail("{}: none of the templates is named default", origin);
  ChatTemplate chat = from_source(sources.at("default"), origin);
  if (sources.contains("tool_use")) {
    chat.source_ = sources.at("tool_use");
    chat.for_tools_ = from_source(chat.source_, origin + ", tool_use").default_;
  }
  chat.special_tokens_ = special_tokens(checkpoint);
  return chat;
}

ChatTemplate ChatTemplate::from_file(const std::filesystem::path& path, const Checkpoint* checkpoint) {
  ChatTemplate chat = from_source(read_text_file(path), path.string());
  if (checkpoint != nullptr) chat.special_tokens_ = special_tokens(*checkpoint);
  return chat;
}

ChatTemplate ChatTemplate::from_source(std::string_view source, std::string origin) {
  ChatTemplate chat;
  chat.default_ = within(origin, [&] { return std::make_shared<const jinja::Template>(source); });
  chat.origin_ = std::move(origin);
  chat.source_ = source;
  return chat;
}

MarkedText ChatTemplate::render(const Json& variables) const {
  if (!variables.is_object()) fail("a chat template's variables must be a JSON object, not {}", variables.type_name());
  const auto make_variables = [&] {
    jinja::allow_steps(steps_for_conversation(find_member(variables, "messages")));
    // Transformers always passes these three. Of two with one name, the later counts.
    jinja::Members members = {{"tools", nullptr}, {"documents", nullptr}, {"add_generation_prompt", false}};
    for (const auto& [name, token] : special_tokens_) members.emplace_back(name, token);
    const Value given = from_json(variables, Place::kVariables);
    members.insert(members.end(), given.members().begin(), given.members().end());
    return members;
  };
  const bool uses_tools = for_tools_ && find_member(variables, "tools") != nullptr;
  return within(origin_, [&] { return (uses_tools ? for_tools_ : default_)->render(make_variables); });
}

}  // namespace ingot
