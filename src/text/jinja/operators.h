// Arithmetic, comparison and indexing.
#pragma once

#include "text/jinja/value.h"

namespace ingot::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

Value operate(Operator operation, const Value& left, const Value& right);

// `value[key]` looks for an item and then for a method; `value.name` looks in the other order. Either may be undefined.
Value item(const Value& value, const Value& key);
Value attribute(const Value& value, const Value& name);

// A bound that is left out is none.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step);

// A number as an integer, rounded towards zero.
Value truncated(const Value& number);

// A string as it is, or that many spaces.
Value indentation(const Value& width);

}  // namespace ingot::jinja
