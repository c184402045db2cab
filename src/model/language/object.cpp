#include "model/language/object.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/overloaded.h"
#include "model/binding.h"

namespace ingot::language {
namespace {

constexpr auto kTypeNames =
    std::to_array<std::string_view>({"none", "true or false", "a number", "a string", "a list", "a dictionary",
                                     "a function", "a module", "a tensor", "an activation", "a rotation"});
static_assert(kTypeNames.size() == std::variant_size_v<Object::Variant>);

}  // namespace

Object::Object(std::shared_ptr<const Variant> value) : value_(std::move(value)) {
  const auto hold = [&](const Object& part) {
    depth_ = std::max(depth_, part.depth_ + 1);
    size_ += part.size_;
  };
  if (const auto* list = get<List>()) std::ranges::for_each(*list, hold);
  if (const auto* dictionary = get<Dictionary>()) {
    for (const auto& [key, part] : dictionary->entries) hold(part);
  }
  if (const auto* string = get<std::string>()) size_ += string->size();
  if (const auto* module = get<Module>()) size_ += module->path.size();
  if (depth_ > kMaxObjectDepth) fail("lists are nested more than {} deep", kMaxObjectDepth);
}

int Object::integer() const {
  const double number = as<double>();
  if (number != std::floor(number) || std::fabs(number) > std::numeric_limits<int>::max()) refuse_as("a whole number");
  return static_cast<int>(number);
}

std::vector<float> Object::floats() const {
  std::vector<float> values;
  for (const Object& item : as<List>()) values.push_back(item.as<double>());
  return values;
}

Weights Object::weights() const {
  const auto* module = get<Module>();
  if (module == nullptr) return as<Weights>();
  Binding& binding = *module->binding;
  if (binding.has(module->path)) return {binding.bind(module->path)};
  Weights weights{binding.bind(module->path + ".weight")};
  if (binding.has(module->path + ".bias")) weights.bias = binding.bind(module->path + ".bias");
  return weights;
}

bool Object::exists() const {
  const auto* module = get<Module>();
  if (module == nullptr) return get<Missing>() == nullptr;
  return module->binding->has(module->path) || module->binding->has(module->path + ".weight");
}

bool Object::is_true() const {
  return std::visit(Overloaded{
                        [](bool truth) { return truth; },
                        [](double number) { return number != 0; },
                        [](const std::string& string) { return !string.empty(); },
                        [](const List& list) { return !list.empty(); },
                        [](const Dictionary& dictionary) { return !dictionary.entries.empty(); },
                        [&](const auto&) { return exists(); },
                    },
                    *value_);
}

bool Object::operator==(const Object& other) const {
  if (value_->index() != other.value_->index()) return false;
  return std::visit(
      [&]<typename Type>(const Type& value) {
        if constexpr (std::equality_comparable<Type>) return value == *other.get<Type>();
        return std::is_same_v<Type, Missing> || value_ == other.value_;
      },
      *value_);
}

std::string Object::text() const {
  const auto list_text = [](const List& list) {
    std::vector<std::string> items;
    std::ranges::transform(list, std::back_inserter(items), &Object::text);
    return formatted("[{}]", joined(items));
  };
  return std::visit(Overloaded{
                        [](bool truth) { return formatted("{}", truth); },
                        [](double number) { return formatted("{}", number); },
                        [](const std::string& string) { return string; },
                        [](const Module& module) { return module.path; },
                        list_text,
                        [&](const auto&) { return std::string(kTypeNames[value_->index()]); },
                    },
                    *value_);
}

std::string Object::description() const {
  if (get<std::string>() != nullptr) return formatted("the string '{}'", text());
  return get<double>() != nullptr || get<bool>() != nullptr ? text() : std::string(kTypeNames[value_->index()]);
}

Object Object::named(std::string name) const {
  Object copy = *this;
  copy.name_ = std::make_shared<const std::string>(std::move(name));
  return copy;
}

void Object::wrong_type(size_t wanted) const { refuse_as(kTypeNames[wanted]); }

void Object::refuse_as(std::string_view wanted) const {
  if (const auto* missing = get<Missing>(); missing && !missing->name.empty()) fail("{} is missing", missing->name);
  if (name_) fail("{} must be {}, but is {}", *name_, wanted, description());
  fail("expected {}, but found {}", wanted, description());
}

Object object_from_json(const Json& json, const std::string& name) {
  // Transformers writes infinity as {"__float__": "Infinity"}.
  if (const Json* number = find_member(json, "__float__"); number != nullptr && number->is_string()) {
    return Object(std::strtod(number->get<std::string>().c_str(), nullptr)).named(name);
  }
  if (json.is_object()) {
    Dictionary dictionary{name};
    for (const auto& [key, value] : json.items()) {
      dictionary.entries[key] = object_from_json(value, formatted("{}.{}", name, key));
    }
    return Object(std::move(dictionary)).named(name);
  }
  if (json.is_array()) {
    List list;
    for (const Json& item : json) list.push_back(object_from_json(item, name));
    return Object(std::move(list)).named(name);
  }
  if (json.is_boolean()) return Object(json.get<bool>()).named(name);
  if (json.is_number()) return Object(json.get<double>()).named(name);
  if (json.is_string()) return Object(json.get<std::string>()).named(name);
  return Missing{name};
}

}  // namespace ingot::language
