// A template's source as tokens, with white space trimmed as by Jinja's trim_blocks and lstrip_blocks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace ingot::jinja {

struct Lexeme {
  // "{{", "}}", "{%" and "%}" are symbols.
  enum class Kind { kText, kName, kLiteral, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  int line = 0;
  std::string spelling;  // of a name or a symbol; for the others, a description such as "a string"
  Value value;           // of text or a literal
};

// The last is of the kind kEnd. Errors begin with the line.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace ingot::jinja
