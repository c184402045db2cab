// The methods, filters, tests and functions that a template can name.
#pragma once

#include <map>

#include "text/jinja/value.h"

namespace ingot::jinja {

using Builtin = Value (*)(const Value& subject, const Arguments& arguments);
using Builtins = std::map<std::string_view, Builtin>;

const Builtins& string_methods();
const Builtins& value_filters();
const Builtins& sequence_filters();

// The method, bound to `value`. One that would change it is undefined, as in Jinja's immutable sandbox.
std::optional<Value> find_method(const Value& value, const Value& name);
std::optional<Value> find_global(std::string_view name);
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

Value joined_items(const Items& items, const Value& separator);
Items pairs_of(const Value& dict);
// As Python's dict() reads its arguments.
Members members_from(const Arguments& arguments);

}  // namespace ingot::jinja
