// A set of texts that an answer may be held to. docs/constrained-output.md says what each source may contain.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/token.h"

namespace ingot {

namespace grammar {
struct Form;
}

// Copies are cheap. What cannot be enforced exactly is an error that names the place.
class Grammar {
 public:
  static Grammar from_json_schema(const Json& schema);
  // The whole text must match.
  static Grammar from_regex(std::string_view pattern);
  static Grammar from_gbnf(std::string_view text);

  static Grammar literal(std::string_view text);
  // One control token. Those never match text, whatever their spelling.
  static Grammar control(Token token);
  static Grammar sequence(const std::vector<Grammar>& parts);
  static Grammar choice(const std::vector<Grammar>& options);

  const std::shared_ptr<const grammar::Form>& form() const { return form_; }

 private:
  explicit Grammar(std::shared_ptr<const grammar::Form> form) : form_(std::move(form)) {}

  std::shared_ptr<const grammar::Form> form_;
};

}  // namespace ingot
