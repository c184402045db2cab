#include "text/chat/call_reader.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace ingot {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kNameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./";
constexpr size_t kLongestName = 256;
constexpr size_t kLongestAside = 128;

std::optional<Json> try_json(std::string_view text) {
  try {
    return parse_json(text, "a tool call");
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The JSON types that a schema names for a value, through its alternatives and references.
std::set<std::string> types_of(const Json& schema, const Json& root) {
  constexpr size_t kMostSchemas = 256;  // references may form a cycle
  std::set<std::string> types;
  std::vector<const Json*> schemas = {&schema};
  for (size_t i = 0; i < std::min(schemas.size(), kMostSchemas); ++i) {
    // Iterating a JSON value that is no container visits the value itself.
    const auto for_each = [&](std::string_view key, const auto& visit) {
      if (const Json* member = find_member(*schemas[i], key)) std::for_each(member->begin(), member->end(), visit);
    };
    for_each("type", [&](const Json& type) {
      if (type.is_string()) types.insert(type == "integer" ? "number" : type.get<std::string>());
    });
    for (const char* key : {"enum", "const"}) {
      for_each(key, [&](const Json& value) { types.insert(value.type_name()); });
    }
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      for_each(key, [&](const Json& part) { schemas.push_back(&part); });
    }
    for_each("$ref", [&](const Json& reference) {
      const std::string path = reference.is_string() ? reference.get<std::string>() : "";
      for (const char* key : {"$defs", "definitions"}) {
        const Json* definitions = find_member(root, key);
        const Json* target = definitions ? find_member(*definitions, path.substr(path.rfind('/') + 1)) : nullptr;
        if (target != nullptr) schemas.push_back(target);
      }
    });
  }
  return types;
}

// A value that was written without quotes. Only its schema can tell the string 02134 or 30 from a number.
Json typed_value(std::string_view text, const Tool* tool, std::string_view key) {
  const Json* properties = tool ? find_member(tool->parameters, "properties") : nullptr;
  const Json* schema = properties ? find_member(*properties, key) : nullptr;
  // Templates print these as Python does, and models learn that.
  const std::optional<Json> value = try_json(text == "True"    ? "true"
                                             : text == "False" ? "false"
                                             : text == "None"  ? "null"
                                                               : text);
  if (!value || value->is_string()) return text;
  const std::set<std::string> types = schema ? types_of(*schema, tool->parameters) : std::set<std::string>();
  return types.contains("string") && !types.contains(value->type_name()) ? Json(text) : *value;
}

class CallReader {
 public:
  CallReader(std::string_view text, const CallFormat& format, std::span<const Tool> tools)
      : rest_(text), format_(format), tools_(tools) {}

  std::string_view rest() const { return rest_; }

  // Passes `marker`, if it comes next. White space counts in neither.
  bool eat(std::string_view marker) {
    size_t at = 0;
    for (const char wanted : marker) {
      if (kWhiteSpace.find(wanted) != kNowhere) continue;
      at = rest_.find_first_not_of(kWhiteSpace, at);
      if (at == kNowhere || rest_[at] != wanted) return false;
      ++at;
    }
    rest_.remove_prefix(at);
    return true;
  }

  std::optional<ToolCall> call() {
    const std::string_view start = rest_;
    eat(format_.separator);
    std::optional<ToolCall> call;
    if (eat(format_.open)) call = format_.body == CallFormat::Body::kEnvelope ? envelope() : named_call();
    // A JSON object shows its own end, so a model that stops there has said everything.
    const bool closed = call && (eat(format_.close) || (!tagged_ && rest_.find_first_not_of(kWhiteSpace) == kNowhere));
    if (closed && (!format_.unmarked || find_tool(call->name) != nullptr)) return call;
    rest_ = start;
    return std::nullopt;
  }

 private:
  const Tool* find_tool(std::string_view name) const {
    const auto found = std::ranges::find(tools_, name, &Tool::name);
    return found == tools_.end() ? nullptr : &*found;
  }

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_space() { take(rest_.find_first_not_of(kWhiteSpace)); }

  std::optional<std::string_view> take_through(std::string_view marker) {
    const size_t at = rest_.find(marker);
    if (at == kNowhere) return std::nullopt;
    return take(at + marker.size()).substr(0, at);
  }

  std::optional<ToolCall> envelope() {
    const std::optional<Json> whole = object();
    const Json* name = whole ? find_member(*whole, "name") : nullptr;
    if (name == nullptr || !name->is_string()) return std::nullopt;
    const Json* given = find_member(*whole, "arguments");
    if (given == nullptr) given = find_member(*whole, "parameters");
    std::optional<Json> arguments = given == nullptr ? Json::object() : *given;
    if (arguments->is_string()) arguments = try_json(arguments->get<std::string>());
    if (!arguments || !arguments->is_object()) return std::nullopt;
    return ToolCall{name->get<std::string>(), json_text(*arguments)};
  }

  std::optional<ToolCall> named_call() {
    skip_space();
    const std::string_view name = take(rest_.find_first_not_of(kNameCharacters));
    if (const size_t at = rest_.substr(0, kLongestAside).find(format_.name_end); format_.aside && at != kNowhere) {
      take(at);
    }
    if (name.empty() || !eat(format_.name_end)) return std::nullopt;
    skip_space();
    // Arguments that are held to a schema are JSON in every format.
    tagged_ = format_.body == CallFormat::Body::kTagged && !rest_.starts_with('{');
    const std::optional<Json> arguments = tagged_ ? tagged_arguments(find_tool(name)) : object();
    if (!arguments) return std::nullopt;
    return ToolCall{std::string(name), json_text(*arguments)};
  }

  std::optional<Json> tagged_arguments(const Tool* tool) {
    Json arguments = Json::object();
    while (eat(format_.key_open)) {
      const std::string key(take(rest_.find(format_.key_close.front())));
      const bool says_type = !format_.json_key_close.empty();
      const bool is_json = says_type && eat(format_.json_key_close);
      if (!is_json && !eat(format_.key_close)) return std::nullopt;
      std::optional<std::string_view> value = take_through(format_.value_close);
      if (!value) return std::nullopt;
      if (format_.values_on_own_lines && value->starts_with('\n')) value->remove_prefix(1);
      if (format_.values_on_own_lines && value->ends_with('\n')) value->remove_suffix(1);
      arguments[key] = says_type && !is_json ? Json(*value) : typed_value(*value, says_type ? nullptr : tool, key);
    }
    return arguments;
  }

  std::optional<Json> object() {
    skip_space();
    if (!rest_.starts_with('{')) return std::nullopt;
    std::string json;
    int depth = 0;
    do {
      if (rest_.empty()) return std::nullopt;
      depth += rest_.front() == '{' ? 1 : rest_.front() == '}' ? -1 : 0;
      json += next_as_json();
    } while (depth > 0);
    return try_json(json);
  }

  // A string, a word or one mark of punctuation.
  std::string next_as_json() {
    if (rest_.front() == '"') {
      size_t end = 1;
      while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
      return std::string(take(end + 1));
    }
    if (format_.body != CallFormat::Body::kBare || rest_.find_first_of("{}[],: \t\r\n") == 0) {
      return std::string(take(1));
    }
    if (eat(format_.quote)) return json_text(take_through(format_.quote).value_or(""));
    const std::string_view word = take(rest_.find_first_of("{}[],:"));
    return rest_.starts_with(':') ? json_text(word) : word == "None" ? "null" : std::string(word);
  }

  std::string_view rest_;
  const CallFormat& format_;
  std::span<const Tool> tools_;
  bool tagged_ = false;  // how the last arguments were written
};

}  // namespace

bool is_tool_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestName && name.find_first_not_of(kNameCharacters) == kNowhere;
}

std::vector<ToolCall> read_calls(std::string_view& text, const CallFormat& format, std::span<const Tool> tools) {
  CallReader reader(text, format, tools);
  reader.eat(format.section_open);
  std::vector<ToolCall> calls;
  while (std::optional<ToolCall> call = reader.call()) calls.push_back(std::move(*call));
  reader.eat(format.section_close);
  if (!calls.empty()) text = reader.rest();
  return calls;
}

}  // namespace ingot
