#include "text/grammar/schema/alternatives.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/format.h"

namespace ingot::grammar {
namespace {

// A bound, the types that it applies to, and the bound that says the opposite when moved by `shift`.
struct Opposite {
  std::string_view keyword, opposite;
  unsigned types;
  int shift = 0;
};

constexpr auto kOpposites = std::to_array<Opposite>({
    {"minimum", "exclusiveMaximum", kNumber},
    {"maximum", "exclusiveMinimum", kNumber},
    {"exclusiveMinimum", "maximum", kNumber},
    {"exclusiveMaximum", "minimum", kNumber},
    {"minLength", "maxLength", kString, -1},
    {"maxLength", "minLength", kString, 1},
    {"minItems", "maxItems", kArray, -1},
    {"maxItems", "minItems", kArray, 1},
    {"pattern", kUnlikeKeyword, kString},
});

// Equal values have equal keys: 1 and 1.0, and objects in any order.
std::string value_key(const Json& value) {
  if (value.is_number_float() && type_of(value) == kInteger && std::fabs(value.get<double>()) < 1e18) {
    return std::to_string(value.get<int64_t>());
  }
  if (!value.is_structured()) return json_text(value);
  std::map<std::string, std::string> parts;
  for (const auto& [key, part] : value.items()) parts[key] = value_key(part);
  std::string text = value.is_array() ? "[" : "{";
  for (const auto& [key, part] : parts) text += json_text(key) + part + ",";
  return text + "]";
}

Schemas flattened(const SchemaDocument& document, const Schemas& schemas) {
  Schemas flat;
  for (const Schema schema : schemas) document.flatten(schema, flat);
  return flat;
}

// Some of the schemas that apply to a property.
Schemas of_property(const SchemaDocument& document, const Schemas& schemas, const std::string& name) {
  Schemas found;
  for (const Schema schema : schemas) {
    const Json* properties = document.keyword(schema, "properties");
    const Json* others = document.keyword(schema, "additionalProperties");
    if (properties != nullptr && properties->contains(name)) {
      found.push_back(&(*properties)[name]);
    } else if (others != nullptr && document.keyword(schema, "patternProperties") == nullptr) {
      found.push_back(others);
    }
  }
  return found;
}

}  // namespace

unsigned common_types(const SchemaDocument& document, const Schemas& schemas) {
  unsigned types = kAnyType;
  for (const Schema schema : schemas) types &= document.types(schema);
  return types;
}

std::optional<std::vector<const Json*>> common_values(const SchemaDocument& document, const Schemas& schemas) {
  std::optional<std::vector<const Json*>> values;
  const auto narrow = [&](const std::vector<const Json*>& allowed) {
    std::set<std::string> keys;
    for (const Json* value : allowed) keys.insert(value_key(*value));
    if (!values) values = allowed;
    std::erase_if(*values, [&](const Json* value) { return keys.erase(value_key(*value)) == 0; });
  };
  for (const Schema schema : schemas) {
    if (const Json* only = document.keyword(schema, "const")) narrow({only});
    if (const Json* list = document.keyword(schema, "enum")) {
      std::vector<const Json*> allowed;
      for (const Json& value : *list) allowed.push_back(&value);
      narrow(allowed);
    }
  }
  const unsigned types = common_types(document, schemas);
  if (values) std::erase_if(*values, [&](const Json* value) { return (type_of(*value) & types) == 0; });
  return values;
}

std::vector<std::string> required_names(const SchemaDocument& document, const Schemas& schemas) {
  std::vector<std::string> names;
  for (const Schema schema : schemas) {
    const Json* required = document.keyword(schema, "required");
    for (const Json& name : required != nullptr ? *required : Json::array()) {
      if (!name.is_string()) document.refuse(schema, "required must hold names");
      names.push_back(name);
    }
  }
  return names;
}

const std::vector<Schemas>& Alternatives::of(Schema schema) {
  if (const auto found = known_.find(schema); found != known_.end()) return found->second;
  const auto keyword = [&](std::string_view name) { return document_.keyword(schema, name); };
  std::vector<Schemas> choices;
  if (const Json* options = keyword("anyOf")) {
    Schemas& any = choices.emplace_back();
    for (const Json& option : *options) any.push_back(&option);
  }
  if (const Json* options = keyword("oneOf")) choices.push_back(exactly_one(schema, *options));
  if (const Json* forbidden = keyword("not")) choices.push_back(negation(forbidden));
  if (const Json* condition = keyword("if"); condition && (keyword("then") || keyword("else"))) {
    const auto branch = [&](const Json& test, const Json* outcome) {
      return document_.derived({{"allOf", Json::array({test, outcome ? document_.link(outcome) : Json(true)})}},
                               schema);
    };
    choices.push_back(
        {branch(document_.link(condition), keyword("then")), branch(negated(condition), keyword("else"))});
  }
  for (const std::string_view name : {"dependencies", "dependentRequired", "dependentSchemas"}) {
    if (keyword(name) == nullptr) continue;
    for (const auto& [key, consequence] : keyword(name)->items())
      choices.push_back(dependency(schema, key, consequence));
  }
  return known_[schema] = std::move(choices);
}

Schemas Alternatives::exactly_one(Schema schema, const Json& options) {
  constexpr size_t kMaxOptions = 500;
  if (options.size() > kMaxOptions) document_.refuse(schema, formatted("oneOf has more than {} options", kMaxOptions));
  Schemas alternatives;
  for (const Json& option : options) {
    Json parts = Json::array({document_.link(&option)});
    for (const Json& other : options) {
      if (&other != &option && !exclusive({schema, &option, &other})) parts.push_back(negated(&other));
    }
    alternatives.push_back(parts.size() == 1 ? &option : document_.derived({{"allOf", parts}}, schema));
  }
  return alternatives;
}

Schemas Alternatives::dependency(Schema schema, const std::string& name, const Json& consequence) {
  Json present = {{"required", Json::array({name})}};
  present["allOf"] =
      Json::array({consequence.is_array() ? Json{{"required", consequence}} : document_.link(&consequence)});
  return {document_.derived({{"properties", {{name, false}}}}, schema), document_.derived(present, schema)};
}

// A value fails a schema if it fails any one keyword.
Schemas Alternatives::negation(Schema schema) {
  Schemas alternatives;
  for (const Schema part : flattened(document_, {schema})) {
    Json ways = Json::array();
    negate_keywords(part, ways);
    for (Json& way : ways) alternatives.push_back(document_.derived(std::move(way), part));
  }
  return alternatives;
}

void Alternatives::negate_keywords(Schema schema, Json& ways) {
  const auto keyword = [&](std::string_view name) { return document_.keyword(schema, name); };
  const auto add = [&](unsigned types, Json way) {
    way[kTypesKeyword] = types;
    ways.push_back(std::move(way));
  };
  if (const unsigned others = kAnyType & ~document_.types(schema); others != 0) add(others, Json::object());
  if (const Json* only = keyword("const")) add(kAnyType, {{kExceptKeyword, Json::array({*only})}});
  if (const Json* list = keyword("enum")) add(kAnyType, {{kExceptKeyword, *list}});
  for (const auto& [name, opposite, types, shift] : kOpposites) {
    const Json* bound = keyword(name);
    if (bound != nullptr && !bound->is_boolean())
      add(types, {{opposite, shift == 0 ? *bound : Json(bound->get<double>() + shift)}});
  }
  for (const std::string& name : required_names(document_, {schema})) add(kObject, {{"properties", {{name, false}}}});
  if (const Json* properties = keyword("properties")) {
    for (const auto& [name, property] : properties->items()) {
      add(kObject, {{"required", Json::array({name})}, {"properties", {{name, negated(&property)}}}});
    }
  }
  if (const Json* items = keyword("items"); items && !items->is_array() && !keyword("prefixItems")) {
    add(kArray, {{"minItems", 1}, {"prefixItems", Json::array({negated(items)})}});
  }
  if (const Json* forbidden = keyword("not")) ways.push_back(document_.link(forbidden));
  for (const std::string_view name : {"anyOf", "oneOf"}) {
    if (keyword(name) == nullptr) continue;
    Json none = Json::array();
    for (const Json& option : *keyword(name)) none.push_back(negated(&option));
    ways.push_back({{"allOf", none}});
  }
}

bool Alternatives::exclusive(const Schemas& schemas, int depth) const {
  constexpr int kDeepest = 2;
  const Schemas all = flattened(document_, schemas);
  const unsigned types = common_types(document_, all);
  const auto values = common_values(document_, all);
  if (types == 0 || (values && values->empty())) return true;
  if (types != kObject || depth == kDeepest) return false;
  return std::ranges::any_of(required_names(document_, all), [&](const std::string& name) {
    return exclusive(of_property(document_, all, name), depth + 1);
  });
}

}  // namespace ingot::grammar
