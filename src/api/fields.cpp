#include "api/fields.h"

#include "base/error.h"
#include "base/json.h"

namespace ingot {
namespace {

std::string excerpt(const Json& value) {
  constexpr size_t kLongest = 60;
  const std::string text = json_text(value);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

}  // namespace

Fields::Fields(const Json& object, std::string path) : object_(&object), path_(std::move(path)) {
  if (!object.is_object()) fail("{} must be an object, not {}", path_.empty() ? "the body" : path_, excerpt(object));
}

const Json* Fields::find(std::string_view key) const { return find_member(*object_, key); }

const Json& Fields::required(std::string_view key) const {
  if (find(key) == nullptr) fail("{} is missing", path(key));
  return *find(key);
}

bool Fields::is_text(std::string_view key) const { return find(key) != nullptr && find(key)->is_string(); }

std::string Fields::path(std::string_view key) const {
  return formatted("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

std::optional<std::string> Fields::text(std::string_view key) const {
  if (find(key) == nullptr) return std::nullopt;
  return required_text(key);
}

std::string Fields::required_text(std::string_view key) const {
  if (!is_text(key)) wrong(key, "a string");
  return find(key)->get<std::string>();
}

std::optional<bool> Fields::flag(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) wrong(key, "true or false");
  return value->get<bool>();
}

std::optional<float> Fields::number(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number()) wrong(key, "a number");
  return value->get<float>();
}

std::optional<int> Fields::integer(std::string_view key, int low, int high) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  return json_integer(*value, path(key), low, high);
}

Fields Fields::object(std::string_view key) const {
  static const Json kEmpty = Json::object();
  return Fields(find(key) != nullptr ? *find(key) : kEmpty, path(key));
}

std::vector<Fields> Fields::objects(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array()) wrong(key, "a list");
  std::vector<Fields> items;
  for (const Json& item : *list) items.emplace_back(item, formatted("{}[{}]", path(key), items.size()));
  return items;
}

std::vector<std::string> Fields::texts(std::string_view key) const {
  const Json* list = find(key);
  if (list == nullptr) return {};
  std::vector<std::string> items;
  for (const Json& item : *list) {  // a lone value is its own only item
    if (list->is_object() || !item.is_string()) wrong(key, "a string or a list of strings");
    items.push_back(item.get<std::string>());
  }
  return items;
}

void Fields::refuse(Keys keys) const {
  for (const std::string_view key : keys) {
    const Json* value = find(key);
    if (value == nullptr || value->empty() || *value == false || *value == 0) continue;
    if (!value->is_string() || !value->get_ref<const std::string&>().empty()) unsupported(key);
  }
}

void Fields::refuse_unless(Keys keys, const Json& neutral) const {
  for (const std::string_view key : keys) {
    if (find(key) != nullptr && *find(key) != neutral) unsupported(key);
  }
}

void Fields::allow_only(std::string_view names) const {
  const std::string known = formatted(" {} ", names);
  for (const auto& [key, value] : object_->get_ref<const Json::object_t&>()) {
    if (key.find(' ') != std::string::npos || known.find(formatted(" {} ", key)) == std::string::npos)
      fail("there is no option {}; there are: {}", excerpt(path(key)), names);
  }
}

void Fields::unsupported(std::string_view key) const {
  fail("{} = {} is not supported", path(key), excerpt(required(key)));
}

void Fields::wrong(std::string_view key, std::string_view wanted) const {
  fail("{} must be {}, not {}", path(key), wanted, excerpt(required(key)));
}

}  // namespace ingot
