// Rewrites the keywords that choose (anyOf, oneOf, not, if, dependencies) as lists of alternatives, of which a value
// must satisfy one. A rewriting may allow fewer values than the keyword does, and never more.
#pragma once

#include <optional>

#include "text/grammar/schema/document.h"

namespace ingot::grammar {

class Alternatives {
 public:
  explicit Alternatives(SchemaDocument& document) : document_(document) {}

  // One list for each choice that the schema's own keywords make. The same schema always gives the same lists.
  const std::vector<Schemas>& of(Schema schema);

 private:
  Schemas exactly_one(Schema schema, const Json& options);
  Schemas dependency(Schema schema, const std::string& name, const Json& consequence);
  Schemas negation(Schema schema);
  void negate_keywords(Schema schema, Json& ways);
  // True only if no value can satisfy them all.
  bool exclusive(const Schemas& schemas, int depth = 0) const;

  Json negated(Schema schema) { return {{"not", document_.link(schema)}}; }

  SchemaDocument& document_;
  std::unordered_map<Schema, std::vector<Schemas>> known_;
};

// What a list of schemas says together, where that is simple.
unsigned common_types(const SchemaDocument& document, const Schemas& schemas);
// Nothing if none has an enum or a const.
std::optional<std::vector<const Json*>> common_values(const SchemaDocument& document, const Schemas& schemas);
std::vector<std::string> required_names(const SchemaDocument& document, const Schemas& schemas);

}  // namespace ingot::grammar
