// What the document language's operators mean.
#pragma once

#include "model/language/interpreter.h"

namespace ingot::language {

// On numbers and small tensors it is done now; with an activation among the operands it becomes a node of the graph.
Object arithmetic(Interpreter& interpreter, Term::Op op, const List& operands);

// Any binary operator that needs both its operands.
Object operate(Interpreter& interpreter, std::string_view symbol, const Object& left, const Object& right);

// object[key], and object.key.
Object index(const Object& object, const Object& key);

// A list's items, or a dictionary's keys.
List items_of(const Object& object);

}  // namespace ingot::language
