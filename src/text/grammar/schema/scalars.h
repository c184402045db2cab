// The JSON texts of the numbers and strings that a list of schemas allows.
#pragma once

#include "text/grammar/form.h"
#include "text/grammar/schema/document.h"

namespace ingot::grammar {

class Scalars {
 public:
  explicit Scalars(const SchemaDocument& document) : document_(document) {}

  // `types` says whether integers, fractions or both.
  FormPointer number(const Schemas& schemas, unsigned types);
  // What stands between the quotes.
  FormPointer characters(const Schemas& schemas);
  // The strings in which a pattern of `schema` is found, likewise.
  FormPointer matching(Schema schema, const std::string& pattern);

  // What the rules in those forms refer to.
  const std::vector<FormPointer>& targets() const { return targets_; }

 private:
  FormPointer whole(const std::string& pattern);
  FormPointer magnitude_above(const std::string& digits, bool or_equal);
  FormPointer above(const Json& bound, bool or_equal);
  FormPointer multiples(Schema schema, const Json& step);

  const SchemaDocument& document_;
  std::map<std::string, FormPointer> wholes_, matchings_;
  std::vector<FormPointer> targets_;
};

// A string as it stands between JSON's quotes.
FormPointer spelt(const std::string& string);

// The highest of a keyword's counts, at least 0; and the lowest, at most kUnbounded.
int highest_count(const SchemaDocument& document, const Schemas& schemas, std::string_view keyword);
int lowest_count(const SchemaDocument& document, const Schemas& schemas, std::string_view keyword);

}  // namespace ingot::grammar
