// The methods of lists and dicts, the global functions, and the tests.
#include "text/jinja/builtins.h"

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, otherwise] = arguments.take("key", "default");
  if (const Value* found = self.dict()->find(key)) return *found;
  return arguments.positional.size() > 1 ? otherwise : nullptr;
}

template <Value Members::value_type::* kHalf>
Value halves(const Value& self, const Arguments& /*arguments*/) {
  Items items;
  for (const auto& member : self.members()) items.push_back(member.*kHalf);
  return {std::move(items), List::Kind::kView};
}

Value index_of(const Value& self, const Arguments& arguments) {
  const Items& items = self.list()->items;
  const auto found = std::ranges::find_if(items, std::bind_front(equal, arguments.take("value")[0]));
  if (found == items.end()) fail("the value is not in the list");
  return found - items.begin();
}

Value count_of(const Value& self, const Arguments& arguments) {
  return std::ranges::count_if(self.list()->items, std::bind_front(equal, arguments.take("value")[0]));
}

Value copy(const Value& self, const Arguments& /*arguments*/) { return self; }

const Builtins* methods_of(const Value& value) {
  static const Builtins kDictMethods = {
      {"get", get},
      {"items", [](const Value& self, const Arguments&) { return Value(pairs_of(self), List::Kind::kView); }},
      {"keys", halves<&Members::value_type::first>},
      {"values", halves<&Members::value_type::second>},
      {"copy", copy},
      {"clear", nullptr},
      {"pop", nullptr},
      {"popitem", nullptr},
      {"setdefault", nullptr},
      {"update", nullptr}};
  static const Builtins kListMethods = {{"index", index_of}, {"count", count_of}, {"copy", copy}};
  if (value.string() != nullptr) return &string_methods();
  return value.dict() != nullptr ? &kDictMethods : value.has_indexes() ? &kListMethods : nullptr;
}

Value range(const Arguments& arguments) {
  constexpr size_t kMostItems = 100'000;  // as in Jinja's sandbox
  const auto [first, second, third] = arguments.take("start", "stop", "step");
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = has_start ? second.index() : first.index();
  const int64_t step = arguments.positional.size() > 2 ? third.index() : 1;
  if (step == 0) fail("a range's step cannot be zero");
  Items items;
  for (int64_t i = has_start ? first.index() : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (items.size() == kMostItems) fail("a range is longer than the limit of {}", kMostItems);
    items.emplace_back(i);
  }
  return {std::move(items), List::Kind::kRange};
}

Value raise_exception(const Arguments& arguments) {
  fail("the template refuses this request: {:.2000}", to_string(arguments.take("message")[0]).text());
}

Value strftime_now(const Arguments& arguments) {
  const auto [format] = arguments.take("format");
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  const size_t size = std::strftime(buffer.data(), buffer.size(), format.marked().text.c_str(), &local);
  if (size == 0 && !format.text().empty())
    fail("the time in the format \"{:.40}\" is empty or too long", format.text());
  MarkedText out;
  append(out, {buffer.data(), size}, !format.marked().untrusted.empty());
  return out;
}

std::optional<bool> test_of_one(std::string_view name, const Value& value) {
  const bool is_container = value.is_undefined() || value.string() != nullptr || value.dict() != nullptr;
  if (name == "defined" || name == "undefined") return value.is_undefined() == (name == "undefined");
  if (name == "none") return value.is_none();
  if (name == "string") return value.string() != nullptr;
  if (name == "mapping") return value.dict() != nullptr;
  if (name == "iterable") return is_container || value.list() != nullptr;
  if (name == "sequence") return is_container || value.has_indexes();
  if (name == "boolean") return value.is_bool();
  if (name == "true" || name == "false") return value.is_bool() && value.is_true() == (name == "true");
  if (name == "number") return value.is_number();
  if (name == "integer") return value.is_integer() && !value.is_bool();
  if (name == "float") return value.is_float();
  if (name == "callable") return value.is_undefined() || value.type_name() == "function";
  if (name == "escaped") return value.is_markup();
  if (name == "odd" || name == "even") return equal(operate(Operator::kModulo, value, 2), name == "odd");
  if (name == "lower" || name == "upper") {
    return string_methods().at(name == "lower" ? "islower" : "isupper")(to_string(value), {}).is_true();
  }
  if (name == "filter") return value_filters().contains(value.text()) || sequence_filters().contains(value.text());
  return std::nullopt;
}

}  // namespace

std::optional<Value> find_method(const Value& value, const Value& name) {
  const Builtins* methods = methods_of(value);
  if (methods == nullptr) return std::nullopt;
  const auto found = methods->find(name.text());
  if (found == methods->end()) return std::nullopt;
  if (found->second == nullptr) return Value::undefined(name);
  return Value::function(std::bind_front(found->second, value), value);
}

std::optional<Value> find_global(std::string_view name) {
  if (name == "range") return Value::function(range);
  if (name == "dict") return Value::function(members_from);
  if (name == "raise_exception") return Value::function(raise_exception);
  if (name == "strftime_now") return Value::function(strftime_now);
  return std::nullopt;
}

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  const Nesting nesting;
  for (const Builtins* filters : {&value_filters(), &sequence_filters()}) {
    if (const auto found = filters->find(name); found != filters->end()) return found->second(subject, arguments);
  }
  fail("there is no filter named '{:.100}'", name);
}

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  using enum Operator;
  static const std::map<std::string_view, Operator> kComparisons = {
      {"eq", kEqual},   {"==", kEqual},  {"equalto", kEqual},       {"ne", kNotEqual},       {"!=", kNotEqual},
      {"lt", kLess},    {"<", kLess},    {"lessthan", kLess},       {"le", kLessOrEqual},    {"<=", kLessOrEqual},
      {"gt", kGreater}, {">", kGreater}, {"greaterthan", kGreater}, {"ge", kGreaterOrEqual}, {">=", kGreaterOrEqual},
      {"in", kIn}};
  if (const auto result = test_of_one(name, subject)) {
    arguments.take();
    return *result;
  }
  const auto [other] = arguments.take("other");
  if (name == "divisibleby") return equal(operate(kModulo, subject, other), 0);
  if (name == "sameas") {
    return subject.type_name() == other.type_name() && subject.list() == other.list() &&
           subject.dict() == other.dict() && equal(subject, other);
  }
  const auto comparison = kComparisons.find(name);
  if (comparison == kComparisons.end()) fail("there is no test named '{:.100}'", name);
  return operate(comparison->second, subject, other).is_true();
}

Value joined_items(const Items& items, const Value& separator) {
  MarkedText out;
  for (const Value& item : items) {
    if (&item != items.data()) append_str(out, separator);
    append_str(out, item);
  }
  return out;
}

Items pairs_of(const Value& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.members()) pairs.emplace_back(Items{key, value}, List::Kind::kTuple);
  return pairs;
}

Members members_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("expected at most one argument without a name");
  Members members;
  for (const Value& source : arguments.positional) {
    const Value pairs = source.dict() != nullptr ? Value(pairs_of(source)) : source.iterated();
    for (const Value& pair : pairs.list()->items) {
      if (pair.length() != 2) pair.refuse("a pair");
      set_member(members, item(pair, 0), item(pair, 1));
    }
  }
  for (const auto& [name, value] : arguments.named) set_member(members, name, value);
  return members;
}

}  // namespace ingot::jinja
