// A parsed template: one kind of node for statements and expressions alike.
#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/operators.h"

namespace ingot::jinja {

struct Node {
  // The comments list each kind's children.
  enum class Kind {
    kConstant,     // `value`
    kName,         // `value` is the name, as for each kind that has one
    kList,         // items
    kTuple,        // items
    kDict,         // key, value, key, value...
    kAttribute,    // object; named
    kItem,         // object, key
    kSlice,        // object, start, stop, step
    kCall,         // function, arguments...
    kFilter,       // subject, arguments...; named
    kTest,         // subject, arguments...; named
    kKeyword,      // an argument's value; named
    kSpread,       // `*items`, as an argument
    kSpreadNamed,  // `**members`, as an argument
    kNot,          // operand
    kAnd,          // left, right
    kOr,           // left, right
    kBinary,       // left, right; `operation`
    kComparison,   // the first operand, then for each link a kBinary that has only its right
    kConditional,  // condition, then, otherwise
    kCapture,      // a block, whose output is the value
    kMacro,        // body, then each parameter: a kName, or a kKeyword with its default; named

    kBlock,  // statements; any expression is one, and prints its value
    kIf,     // condition, block, condition, block...
    kFor,    // target, items, condition, body, block for no items
    kSet,    // target, value
    kWith,   // body, then a kSet for each variable
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  Value value;
  std::vector<Node> children;
  Operator operation = Operator::kAdd;
  int height = 0;
};

// Errors begin with the line.
Node parse_template(std::string_view source);

}  // namespace ingot::jinja
