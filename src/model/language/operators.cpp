#include "model/language/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace ingot::language {
namespace {

template <typename Type>
bool any_is(const List& objects) {
  return std::ranges::any_of(objects, [](const Object& object) { return object.get<Type>() != nullptr; });
}

// In arithmetic a module means its weight alone, and so does not bind its bias.
Tensor tensor_of(const Object& object) {
  const Object weight = object.get<Module>() != nullptr ? index(object, std::string("weight")) : object;
  return (weight.exists() ? weight : object).weights().weight;
}

bool is_tensor(const Object& object) { return object.get<Module>() != nullptr || object.get<Weights>() != nullptr; }

double on_numbers(Term::Op op, const List& operands) {
  std::array<double, 3> x{};
  std::ranges::transform(operands, x.begin(), [](const Object& operand) { return operand.as<double>(); });
  switch (op) {
    case Term::Op::kNegate: return -x[0];
    case Term::Op::kAbs: return std::fabs(x[0]);
    case Term::Op::kLog: return std::log(x[0]);
    case Term::Op::kSqrt: return std::sqrt(x[0]);
    case Term::Op::kAdd: return x[0] + x[1];
    case Term::Op::kSubtract: return x[0] - x[1];
    case Term::Op::kMultiply: return x[0] * x[1];
    case Term::Op::kDivide: return x[0] / x[1];
    case Term::Op::kPower: return std::pow(x[0], x[1]);
    case Term::Op::kMax: return std::max(x[0], x[1]);
    case Term::Op::kMin: return std::min(x[0], x[1]);
    default: return evaluate(op, x[0], x[1], x[2]);
  }
}

Weights on_tensors(Interpreter& interpreter, Term::Op op, const List& operands) {
  std::array<std::vector<float>, 3> x = {{{0}, {0}, {0}}};
  std::optional<Tensor> first;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!is_tensor(operands[i])) {
      x[i] = {static_cast<float>(operands[i].as<double>())};
      continue;
    }
    const Tensor tensor = tensor_of(operands[i]);
    if (!first) first = tensor;
    if (tensor.shape != first->shape) fail("tensors {} and {} differ in shape", first->name, tensor.name);
    interpreter.charge(tensor.rows() * tensor.columns() / 16);
    x[i] = tensor.floats();
  }
  std::vector<float> values(first->rows() * first->columns());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = evaluate(op, x[0][i % x[0].size()], x[1][i % x[1].size()], x[2][i % x[2].size()]);
  }
  return {tensor_from_floats(interpreter.derived_name(first->name), first->shape, values)};
}

Activation on_activations(Interpreter& interpreter, Term::Op op, const List& operands) {
  Expression expression;
  std::vector<Activation> inputs;
  const auto leaf = [&](const Object& operand) -> Term {
    if (is_tensor(operand)) return {.op = Term::Op::kVector, .index = interpreter.graph().vector(tensor_of(operand))};
    const auto* activation = operand.get<Activation>();
    if (activation == nullptr) return {.constant = static_cast<float>(operand.as<double>())};
    const int index = std::ranges::find(inputs, activation->id, &Activation::id) - inputs.begin();
    if (index == inputs.size()) inputs.push_back(*activation);
    return {.op = Term::Op::kInput, .index = index};
  };
  std::array<int, 3> terms = {-1, -1, -1};
  for (size_t i = 0; i < operands.size(); ++i) terms[i] = expression.add(leaf(operands[i]));
  expression.add({.op = op, .a = terms[0], .b = terms[1], .c = terms[2]});
  Activation result = interpreter.add_node(Compute{expression}, inputs);
  for (const Activation& input : inputs) {
    if (input.width == result.width) result.head = std::min(result.head, input.head);
  }
  return result;
}

bool contains(Interpreter& interpreter, const Object& container, const Object& item) {
  if (const auto* dictionary = container.get<Dictionary>()) {
    return item.get<std::string>() != nullptr && dictionary->entries.contains(item.as<std::string>());
  }
  interpreter.charge(container.size());
  if (const auto* string = container.get<std::string>())
    return string->find(item.as<std::string>()) != std::string::npos;
  return std::ranges::count(container.as<List>(), item) > 0;
}

std::optional<Object> concatenate(const Object& left, const Object& right) {
  if (const auto* string = left.get<std::string>()) return *string + right.as<std::string>();
  if (const auto* list = left.get<List>()) {
    List both = *list;
    std::ranges::copy(right.as<List>(), std::back_inserter(both));
    return both;
  }
  if (const auto* dictionary = left.get<Dictionary>()) {
    Dictionary both = right.as<Dictionary>();
    both.entries.insert(dictionary->entries.begin(), dictionary->entries.end());
    return both;
  }
  return std::nullopt;
}

Object on_two_numbers(std::string_view symbol, double a, double b) {
  if (symbol == "<") return a < b;
  if (symbol == "<=") return a <= b;
  if (symbol == ">") return a > b;
  if (symbol == ">=") return a >= b;
  if (b == 0) fail("cannot divide {} by zero", a);
  return symbol == "//" ? std::floor(a / b) : a - b * std::floor(a / b);
}

}  // namespace

Object arithmetic(Interpreter& interpreter, Term::Op op, const List& operands) {
  if (any_is<Activation>(operands)) return on_activations(interpreter, op, operands);
  if (op == Term::Op::kRowSum || op == Term::Op::kRowMax) fail("{}() needs an activation", term_info(op).name);
  if (std::ranges::any_of(operands, is_tensor)) return on_tensors(interpreter, op, operands);
  const double result = on_numbers(op, operands);
  if (!std::isfinite(result)) fail("'{}' of {} is not a finite number", term_info(op).name, Object(operands).text());
  return result;
}

Object operate(Interpreter& interpreter, std::string_view symbol, const Object& left, const Object& right) {
  if (symbol == "==" || symbol == "!=") {
    interpreter.charge(std::min(left.size(), right.size()));
    return (left == right) == (symbol == "==");
  }
  if (symbol == "in" || symbol == "not in") return contains(interpreter, right, left) == (symbol == "in");
  if (symbol == "+") {
    if (std::optional<Object> both = concatenate(left, right)) return *both;
  }
  const auto term = std::ranges::find(term_infos(), symbol, &TermInfo::name);
  if (term != term_infos().end()) return arithmetic(interpreter, term->op, {left, right});
  return on_two_numbers(symbol, left.as<double>(), right.as<double>());
}

Object index(const Object& object, const Object& key) {
  if (const auto* module = object.get<Module>()) {
    const std::string part = key.get<double>() != nullptr ? std::to_string(key.integer()) : key.as<std::string>();
    return Module{module->binding, module->path.empty() ? part : formatted("{}.{}", module->path, part)};
  }
  if (const auto* list = object.get<List>()) {
    const int count = list->size(), at = key.integer();
    if (at < -count || at >= count) fail("a list of {} has no item {}", count, at);
    return (*list)[at < 0 ? at + count : at];
  }
  if (const auto* activation = object.get<Activation>(); activation && key.text() == "width") return activation->width;
  if (object.get<Missing>() != nullptr) return object;
  const auto& dictionary = object.as<Dictionary>();
  const auto found = dictionary.entries.find(key.as<std::string>());
  return found == dictionary.entries.end() ? Missing{formatted("{}.{}", dictionary.name, key.text())} : found->second;
}

List items_of(const Object& object) {
  const auto* dictionary = object.get<Dictionary>();
  if (dictionary == nullptr) return object.as<List>();
  List keys;
  for (const auto& [key, value] : dictionary->entries) keys.emplace_back(key);
  return keys;
}

}  // namespace ingot::language
