#include "text/grammar/grammar.h"

#include <algorithm>

#include "text/grammar/regex.h"
#include "text/grammar/schema/compiler.h"

namespace ingot {
namespace {

std::vector<grammar::FormPointer> forms_of(const std::vector<Grammar>& grammars) {
  std::vector<grammar::FormPointer> forms;
  std::ranges::transform(grammars, std::back_inserter(forms), &Grammar::form);
  return forms;
}

}  // namespace

Grammar Grammar::from_json_schema(const Json& schema) { return Grammar(grammar::Compiler(schema).compile()); }
Grammar Grammar::from_regex(std::string_view pattern) { return Grammar(grammar::regex_form(pattern)); }
Grammar Grammar::literal(std::string_view text) { return Grammar(grammar::text(text)); }
Grammar Grammar::control(Token token) { return literal(grammar::control_spelling(token)); }
Grammar Grammar::sequence(const std::vector<Grammar>& parts) { return Grammar(grammar::sequence(forms_of(parts))); }
Grammar Grammar::choice(const std::vector<Grammar>& options) { return Grammar(grammar::choice(forms_of(options))); }

}  // namespace ingot
