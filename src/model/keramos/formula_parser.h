// The two small grammars of keramos: an `expr`, and the declarations and assignments of a recurrence.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/recurrence.h"

namespace ingot::keramos {

// Its reads are of the inputs x, a, b and so on, and have no subscripts. `width` is that of a row.
Formula parse_expression(std::string_view text, int inputs, int width);

// "name[i, j]", and the text after its "=", if it has one.
struct Declaration {
  std::string name;
  std::vector<std::string> indices;
  size_t body = 0;  // where it starts
};

Declaration parse_declaration(std::string_view text, bool assigns);

// What the names in a recurrence's body mean. Each throws for a name that it does not know.
struct Scope {
  std::function<int(const std::string& name)> index;
  std::function<int(const std::string& name, size_t subscripts)> array;
  std::vector<int> bound;  // the indices that have values
};

Formula parse_body(std::string_view text, size_t start, Scope scope);

bool is_identifier(std::string_view name);
bool is_reserved(std::string_view name);

}  // namespace ingot::keramos
