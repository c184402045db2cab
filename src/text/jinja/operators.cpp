#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

// Integers stay within 100 bits, so no operation on two of them overflows unseen.
constexpr double kLargestInteger = 0x1p100;

void check_integer(double approximately) {
  if (!(std::abs(approximately) < kLargestInteger)) fail("an integer would be larger than the limit of 2**100");
}

double float_arithmetic(Operator operation, double left, double right) {
  if (operation == Operator::kAdd) return left + right;
  if (operation == Operator::kSubtract) return left - right;
  if (operation == Operator::kMultiply) return left * right;
  if (operation == Operator::kPower ? left == 0 && right < 0 : right == 0) fail("division by zero");
  if (operation == Operator::kPower) return std::pow(left, right);
  if (operation == Operator::kDivide) return left / right;
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  return operation == Operator::kModulo ? remainder : std::round((left - remainder) / right);
}

Integer integer_arithmetic(Operator operation, Integer left, Integer right) {
  if (operation == Operator::kAdd) return left + right;
  if (operation == Operator::kSubtract) return left - right;
  if (operation == Operator::kMultiply) return left * right;
  if (operation == Operator::kPower) {
    Integer power = 1;
    for (Integer i = 0; i < right; ++i, spend_steps(1)) power *= left;
    return power;
  }
  const Integer remainder = (left % right + right) % right;
  return operation == Operator::kModulo ? remainder : (left - remainder) / right;
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  const double first = left.number();
  const double result = float_arithmetic(operation, first, right.number());
  if (left.is_float() || right.is_float() || operation == Operator::kDivide) return result;
  if (operation == Operator::kPower && right.integer() < 0) return result;
  check_integer(result);
  return integer_arithmetic(operation, left.integer(), right.integer());
}

Value concatenated(const Value& left, const Value& right, bool is_markup) {
  MarkedText out;
  append_str(out, left);
  append_str(out, right);
  return {std::move(out), is_markup};
}

bool is_sequence(const Value& value) {
  return value.string() != nullptr || value.is_list(List::Kind::kList) || value.is_list(List::Kind::kTuple);
}

Value add_sequences(const Value& left, const Value& right) {
  if (left.type_name() != right.type_name()) right.refuse(formatted("a {0} to add to a {0}", left.type_name()));
  if (left.is_markup() || right.is_markup()) return concatenated(escaped_html(left), escaped_html(right), true);
  if (left.string() != nullptr) return concatenated(left, right, false);
  check_memory(left.length() + right.length(), sizeof(Value));
  Items items = left.list()->items;
  items.insert(items.end(), right.list()->items.begin(), right.list()->items.end());
  return {std::move(items), left.list()->kind};
}

Value repeated(const Value& sequence, int64_t times) {
  if (!sequence.is_true()) return sequence;
  if (sequence.string() != nullptr) {
    check_text_size(std::clamp<int64_t>(times, 0, kMaxTextBytes + 1) * sequence.text().size());
    MarkedText out;
    for (int64_t i = 0; i < times; ++i) append(out, sequence.marked());
    return {std::move(out), sequence.is_markup()};
  }
  const Items& once = sequence.list()->items;
  check_memory(times, once.size() * sizeof(Value));
  Items items;
  for (int64_t i = 0; i < times; ++i) items.insert(items.end(), once.begin(), once.end());
  return {std::move(items), sequence.list()->kind};
}

bool contains(const Value& container, const Value& part) {
  if (container.string() != nullptr) return find_text(container.text(), part.text()) != kNowhere;
  if (container.dict() != nullptr) {
    if (part.dict() != nullptr || part.is_list(List::Kind::kList)) part.refuse("a key");
    return container.dict()->find(part) != nullptr;
  }
  const Value items = container.iterated();
  return std::ranges::any_of(items.list()->items, [&](const Value& item) { return equal(item, part); });
}

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (value.dict() != nullptr) {
    const Value* found = value.dict()->find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!key.is_integer() || (value.string() == nullptr && !value.has_indexes())) return std::nullopt;
  const int64_t size = value.length();
  const int64_t index = key.index() < 0 ? key.index() + size : key.index();
  if (index < 0 || index >= size) return std::nullopt;
  return value.string() != nullptr ? slice(value, index, index + 1, nullptr) : value.list()->items[index];
}

std::optional<Value> find_attribute(const Value& value, const Value& name) {
  if (name.string() == nullptr) return std::nullopt;
  return value.object() != nullptr ? value.object()->attribute(name.text()) : find_method(value, name);
}

template <auto kFirst, auto kSecond>
Value look_up(const Value& value, const Value& key) {
  if (value.is_undefined()) value.refuse("something to index");
  if (auto found = kFirst(value, key)) return *found;
  if (auto found = kSecond(value, key)) return *found;
  return Value::undefined(key);
}

}  // namespace

Value operate(Operator operation, const Value& left, const Value& right) {
  // clang-format off
  switch (operation) {
    case Operator::kConcatenate: return concatenated(left, right, false);
    case Operator::kEqual: return equal(left, right);
    case Operator::kNotEqual: return !equal(left, right);
    case Operator::kLess: return less(left, right);
    case Operator::kLessOrEqual: return less(left, right) || equal(left, right);
    case Operator::kGreater: return less(right, left);
    case Operator::kGreaterOrEqual: return less(right, left) || equal(left, right);
    case Operator::kIn: return contains(right, left);
    case Operator::kNotIn: return !contains(right, left);
    default: break;
  }
  // clang-format on
  if (operation == Operator::kAdd && is_sequence(left)) return add_sequences(left, right);
  if (operation == Operator::kMultiply && is_sequence(left)) return repeated(left, right.index());
  if (operation == Operator::kMultiply && is_sequence(right)) return repeated(right, left.index());
  if (operation == Operator::kModulo && left.string() != nullptr) return percent_format(left, right);
  return arithmetic(operation, left, right);
}

Value item(const Value& value, const Value& key) { return look_up<find_item, find_attribute>(value, key); }
Value attribute(const Value& value, const Value& name) { return look_up<find_attribute, find_item>(value, name); }

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (value.string() == nullptr && !value.has_indexes()) value.refuse("a string or a list to slice");
  const int64_t stride = step.is_none() ? 1 : step.index();
  if (stride == 0) fail("a slice's step cannot be zero");
  const int64_t size = value.length();
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool at_top) {
    if (given.is_none()) return at_top ? lowest + size : lowest;
    return std::clamp(given.index() + (given.index() < 0 ? size : 0), lowest, lowest + size);
  };
  const int64_t first = bound(start, stride < 0);
  const int64_t last = bound(stop, stride > 0);
  if (value.string() != nullptr && stride == 1) {
    const std::string_view rest = value.text().substr(offset_of_character(value.text(), first));
    const size_t bytes = offset_of_character(rest, std::max<int64_t>(0, last - first));
    return {part_of(value.marked(), rest.substr(0, bytes)), value.is_markup()};
  }
  const Value all = value.iterated();
  Items items;
  for (int64_t i = first; stride > 0 ? i < last : i > last; i += stride) items.push_back(all.list()->items[i]);
  if (value.string() != nullptr) return joined_items(items, "");
  return {std::move(items), value.list()->kind};
}

Value truncated(const Value& number) {
  check_integer(number.number());
  return number.is_float() ? static_cast<Integer>(number.number()) : number.integer();
}

Value indentation(const Value& width) { return width.string() != nullptr ? width : repeated(" ", width.index()); }

}  // namespace ingot::jinja
