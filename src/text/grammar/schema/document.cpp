#include "text/grammar/schema/document.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace ingot::grammar {
namespace {

constexpr size_t kMaxConjoined = 1000;
constexpr size_t kMaxPathBytes = 300;

// The types of value that each keyword takes. Any other keyword constrains nothing.
const std::map<std::string_view, unsigned> kKeywordTypes = {
    {"$ref", kString},
    {"type", kString | kArray},
    {"enum", kArray},
    {"const", kAnyType},
    {"allOf", kArray},
    {"anyOf", kArray},
    {"oneOf", kArray},
    {"minimum", kNumber},
    {"maximum", kNumber},
    {"exclusiveMinimum", kNumber | kBoolean},
    {"exclusiveMaximum", kNumber | kBoolean},
    {"multipleOf", kNumber},
    {"minLength", kInteger},
    {"maxLength", kInteger},
    {"pattern", kString},
    {"format", kString},
    {"items", kObject | kBoolean | kArray},
    {"prefixItems", kArray},
    {"minItems", kInteger},
    {"maxItems", kInteger},
    {"uniqueItems", kBoolean},
    {"properties", kObject},
    {"patternProperties", kObject},
    {"required", kArray},
    {"minProperties", kInteger},
    {"maxProperties", kInteger},
    {"dependencies", kObject},
    {"dependentRequired", kObject},
    {"dependentSchemas", kObject},
};

const std::map<std::string_view, unsigned> kTypeNames = {
    {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
    {"string", kString}, {"array", kArray},     {"object", kObject}};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string join_uri(const std::string& base, const std::string& reference) {
  if (reference.empty() || reference[0] == '#') return base + reference;
  if (reference.find(':') < reference.find('/')) return reference;
  if (reference[0] == '/') return base.substr(0, base.find('/', base.find("//") + 2)) + reference;
  return base.substr(0, base.rfind('/') + 1) + reference.substr(reference.starts_with("./") ? 2 : 0);
}

std::string percent_decoded(std::string text) {
  for (size_t at = 0; (at = text.find('%', at)) != std::string::npos && at + 2 < text.size(); ++at) {
    uint8_t byte = 0;
    if (std::from_chars(&text[at + 1], &text[at + 3], byte, 16).ptr == &text[at + 3]) text.replace(at, 3, 1, byte);
  }
  return text;
}

}  // namespace

unsigned type_of(const Json& value) {
  if (value.is_number())
    return value.is_number_integer() || value == std::floor(value.get<double>()) ? kInteger : kFraction;
  return value.is_null()      ? kNull
         : value.is_boolean() ? kBoolean
         : value.is_string()  ? kString
         : value.is_array()   ? kArray
                              : kObject;
}

SchemaDocument::SchemaDocument(const Json& root) {
  const Json* draft = find_member(root, "$schema");
  is_old_draft_ = draft != nullptr && json_text(*draft).find("draft-0") != std::string::npos;
  named_[""] = &root;
  index(root, {"#", ""}, true);
}

void SchemaDocument::index(const Json& value, const Place& parent, bool is_schema) {
  Place& place = places_[&value] = parent;
  for (const std::string_view key : {"$id", "id", "$anchor"}) {
    const Json* name = is_schema ? find_member(value, key) : nullptr;
    if (name == nullptr || !name->is_string() || (key == "id" && !is_old_draft_)) continue;
    std::string uri = join_uri(place.base, (key == "$anchor" ? "#" : "") + name->get<std::string>());
    if (uri.ends_with('#')) uri.pop_back();
    if (uri.size() > kMaxPathBytes) refuse(&value, "its id is too long");
    named_.try_emplace(uri, &value);
    if (uri.find('#') == std::string::npos) place.base = uri;
  }
  if (!value.is_structured()) return;
  for (const auto& [key, part] : value.items()) {
    if (is_schema && value.is_object() && is_one_of(key, {"enum", "const", "default", "examples"})) continue;
    const bool holds_names = is_one_of(key, {"properties", "patternProperties", "$defs", "definitions", "dependencies",
                                             "dependentRequired", "dependentSchemas"});
    index(part, {formatted("{}/{}", place.path, key).substr(0, kMaxPathBytes), place.base},
          !(is_schema && holds_names));
  }
}

Schema SchemaDocument::resolve(Schema schema, const std::string& reference) const {
  const std::string uri = join_uri(places_.at(schema).base, reference);
  const size_t hash = std::min(uri.size(), uri.find('#'));
  const bool has_pointer = uri.size() <= hash + 1 || uri[hash + 1] == '/';
  if (const auto found = named_.find(has_pointer ? uri.substr(0, hash) : uri); found != named_.end()) {
    try {
      const Json::json_pointer pointer(has_pointer ? percent_decoded(uri.substr(std::min(uri.size(), hash + 1))) : "");
      if (const Schema target = &found->second->at(pointer); places_.contains(target)) return target;
    } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): refused below
    }
  }
  refuse(schema, formatted("$ref '{}' is not in this schema, and others are never fetched", reference));
}

bool SchemaDocument::hides_siblings(Schema schema) const { return is_old_draft_ && schema->contains("$ref"); }

void SchemaDocument::flatten(Schema schema, Schemas& into) const {
  // A link is a binary value, which parsed text never holds.
  if (schema->is_binary()) return flatten(links_[schema->get_binary().subtype()], into);
  if (!schema->is_object() && !schema->is_boolean()) refuse(schema, "a schema must be an object, true or false");
  if (std::ranges::count(into, schema) > 0) return;
  if (into.size() == kMaxConjoined) refuse(schema, formatted("more than {} schemas apply to one value", kMaxConjoined));
  into.push_back(schema);
  if (const Json* reference = keyword(schema, "$ref")) flatten(resolve(schema, *reference), into);
  if (const Json* parts = keyword(schema, "allOf")) {
    for (const Json& part : *parts) flatten(&part, into);
  }
}

Schema SchemaDocument::derived(Json schema, Schema origin) {
  const Schema made = &derived_.emplace_back(std::move(schema));
  const Place place = {places_.at(origin).path, places_.at(origin).base, true};
  const auto mark = [&](const auto& self, const Json& value) -> void {
    places_[&value] = place;
    if (!value.is_structured()) return;
    for (const Json& part : value) self(self, part);
  };
  mark(mark, *made);
  return made;
}

Json SchemaDocument::link(Schema schema) {
  links_.push_back(schema);
  return Json::binary({}, links_.size() - 1);
}

const Json* SchemaDocument::keyword(Schema schema, std::string_view name) const {
  const auto found = schema->find(name);
  if (found == schema->end() || (name != "$ref" && hides_siblings(schema))) return nullptr;
  if (is_one_of(name, {kTypesKeyword, kExceptKeyword, kUnlikeKeyword}) && !places_.at(schema).is_derived)
    return nullptr;
  if (name == "required" && found->is_boolean()) return nullptr;  // draft 3's, which later drafts ignore
  const auto types = kKeywordTypes.find(name);
  if (types != kKeywordTypes.end() && (type_of(*found) & types->second) == 0) {
    refuse(schema, formatted("{} cannot be {}", name, json_text(*found).substr(0, 60)));
  }
  return &*found;
}

unsigned SchemaDocument::types(Schema schema) const {
  if (schema->is_boolean()) return schema->get<bool>() ? kAnyType : 0;
  if (const Json* bits = keyword(schema, kTypesKeyword)) return bits->get<unsigned>();
  const Json* names = keyword(schema, "type");
  unsigned types = names == nullptr ? kAnyType : 0;
  for (const Json& name : names != nullptr ? *names : Json::array()) {
    const auto found = name.is_string() ? kTypeNames.find(name.get<std::string>()) : kTypeNames.end();
    if (found == kTypeNames.end()) refuse(schema, formatted("there is no type {}", json_text(name)));
    types |= found->second;
  }
  return types;
}

void SchemaDocument::refuse(Schema schema, std::string_view problem) const {
  fail("the schema, at {}: {}", places_.at(schema).path, problem);
}

}  // namespace ingot::grammar
