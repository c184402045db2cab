#include "text/grammar/schema/compiler.h"

#include <algorithm>
#include <set>

#include "base/format.h"

namespace ingot::grammar {
namespace {

constexpr int kMaxWork = 200'000;  // values and properties, over all the alternatives
constexpr int kMaxDepth = 400;

}  // namespace

FormPointer Compiler::compile() {
  const FormPointer start = value({root_});
  std::ranges::copy(scalars_.targets(), std::back_inserter(targets_));
  return owner(start, targets_);
}

void Compiler::charge(int work) {
  work_ += work;
  if (work_ > kMaxWork || depth_ > kMaxDepth) document_.refuse(root_, "it has too many alternatives to enforce");
}

// A value that contains one like itself refers to it by a rule.
FormPointer Compiler::value(const Schemas& given) {
  Schemas schemas;
  for (const Schema schema : given) document_.flatten(schema, schemas);
  std::erase_if(schemas, [](Schema schema) { return *schema == true || (schema->is_object() && schema->empty()); });
  const auto [place, is_new] = values_.try_emplace(schemas);
  Entry& entry = place->second;
  if (!is_new) {
    if (!entry.form && !entry.reference) entry.reference = rule("schema");
    return entry.form ? entry.form : entry.reference;
  }
  entry.form = choose(schemas, 0, 0);
  if (entry.reference) entry.reference->target = targets_.emplace_back(entry.form);
  return entry.form;
}

// Makes the choices from number `next` of schemas[index] on. An alternative adds schemas, which may have choices too.
FormPointer Compiler::choose(const Schemas& schemas, size_t index, size_t next) {
  charge(1 + static_cast<int>(schemas.size()) / 8);
  if (common_types(document_, schemas) == 0) return nothing();
  for (; index < schemas.size() && next == alternatives_.of(schemas[index]).size(); ++index) next = 0;
  ++depth_;
  std::vector<FormPointer> options;
  if (index == schemas.size()) {
    options.push_back(plain(schemas));
  } else {
    for (const Schema alternative : alternatives_.of(schemas[index])[next]) {
      Schemas extended = schemas;
      document_.flatten(alternative, extended);
      options.push_back(choose(extended, index, next + 1));
    }
  }
  --depth_;
  return choice(std::move(options));
}

FormPointer Compiler::plain(const Schemas& schemas) {
  unsigned types = common_types(document_, schemas);
  const auto values = common_values(document_, schemas);
  std::set<std::string> words = {"null", "true", "false"};
  for (const Schema schema : schemas) {
    for (const std::string_view name :
         {"unevaluatedProperties", "unevaluatedItems", "contains", "$dynamicRef", "$recursiveRef"}) {
      if (keyword(schema, name) != nullptr) document_.refuse(schema, formatted("{} cannot be enforced", name));
    }
    for (const Json& excluded :
         keyword(schema, kExceptKeyword) != nullptr ? *keyword(schema, kExceptKeyword) : Json::array()) {
      words.erase(json_text(excluded));
      if (excluded.is_structured()) types &= ~type_of(excluded);
    }
  }
  std::vector<FormPointer> listed, options;
  unsigned listed_types = values ? 0 : kAnyType;
  for (const Json* one : values.value_or(std::vector<const Json*>{})) {
    listed.push_back(literal(*one));
    listed_types |= type_of(*one);
  }
  charge(listed.size() / 8);
  types &= listed_types;
  for (const std::string& word : words) {
    if ((types & (word == "null" ? kNull : kBoolean)) != 0) options.push_back(text(word));
  }
  options.push_back(scalars_.number(schemas, types & kNumber));
  if ((types & kString) != 0) options.push_back(quoted(scalars_.characters(schemas)));
  if ((types & kArray) != 0) options.push_back(array(schemas));
  if ((types & kObject) != 0) options.push_back(object(schemas));
  return values ? both(choice(std::move(listed)), choice(std::move(options))) : choice(std::move(options));
}

FormPointer Compiler::literal(const Json& json) const {
  if (json.is_number_float() && type_of(json) == kInteger) {
    return choice({text(json_text(json)), text(formatted("{:.0f}", json.get<double>()))});
  }
  if (!json.is_structured()) return text(json_text(json));
  std::vector<FormPointer> parts;
  for (const auto& [key, part] : json.items()) {
    if (!parts.empty()) parts.push_back(comma_);
    parts.push_back(json.is_object() ? member(spelt(key), literal(part)) : literal(part));
  }
  return enclosed(json.is_object() ? "{}" : "[]", json.empty() ? nothing() : sequence(parts), json.empty());
}

FormPointer Compiler::quoted(const FormPointer& characters) { return sequence({text("\""), characters, text("\"")}); }

FormPointer Compiler::member(const FormPointer& name, const FormPointer& content) const {
  return sequence({quoted(name), colon_, content});
}

FormPointer Compiler::enclosed(std::string_view brackets, const FormPointer& content, bool may_be_empty) const {
  const FormPointer inside = choice({sequence({content, space_}), may_be_empty ? text("") : nothing()});
  return sequence({text(brackets.substr(0, 1)), space_, inside, text(brackets.substr(1))});
}

}  // namespace ingot::grammar
