// A JSON Schema's parts, where each stands, and what its references mean.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/json.h"

namespace ingot::grammar {

using Schema = const Json*;

// The schemas that one value must satisfy, in the order that they were met.
using Schemas = std::vector<Schema>;

enum Types : unsigned { kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32, kObject = 64 };
constexpr unsigned kNumber = kInteger | kFraction, kAnyType = 127;

class SchemaDocument {
 public:
  explicit SchemaDocument(const Json& root);

  // Adds a schema to a list, with all that its $ref and allOf bring.
  void flatten(Schema schema, Schemas& into) const;

  // A schema of our own making, that lives as long as the document. Errors in it are blamed on `origin`.
  Schema derived(Json schema, Schema origin);
  // Stands for `schema` inside a derived one.
  Json link(Schema schema);

  // A keyword's value, or null if it is absent. Throws if it has the wrong type.
  const Json* keyword(Schema schema, std::string_view name) const;
  // The types that the schema's own `type` allows.
  unsigned types(Schema schema) const;

  [[noreturn]] void refuse(Schema schema, std::string_view problem) const;

 private:
  struct Place {
    std::string path;  // "#/properties/name"
    std::string base;  // the URI that references are relative to
    bool is_derived = false;
  };

  void index(const Json& value, const Place& parent, bool is_schema);
  Schema resolve(Schema schema, const std::string& reference) const;
  bool hides_siblings(Schema schema) const;

  bool is_old_draft_ = false;  // before 2019, a $ref hid the keywords beside it
  std::unordered_map<Schema, Place> places_;
  std::map<std::string, Schema> named_;  // by URI, with any anchor
  std::deque<Json> derived_;
  std::vector<Schema> links_;
};

unsigned type_of(const Json& value);

// Keywords that only derived schemas use. A user's are ignored, like any unknown keyword.
constexpr std::string_view kTypesKeyword = "$types", kExceptKeyword = "$except", kUnlikeKeyword = "$unlike";

}  // namespace ingot::grammar
