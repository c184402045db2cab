#include "text/jinja/value.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

constexpr size_t kOverheadBytes = 96;  // of an allocation and its counts

class Function final : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}
  std::string_view type_name() const override { return "function"; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

}  // namespace

const Value* Dict::find(const Value& key) const {
  if (key.dict() != nullptr || key.is_list(List::Kind::kList)) return nullptr;
  const auto member = std::ranges::find_if(members, [&](const auto& entry) { return equal(entry.first, key); });
  return member == members.end() ? nullptr : &member->second;
}

std::optional<Value> Object::attribute(std::string_view /*name*/) { return std::nullopt; }
Value Object::call(const Arguments& /*arguments*/) { fail("a {} cannot be called", type_name()); }

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;

Value::Value(MarkedText text, bool is_markup) {
  const size_t bytes = kOverheadBytes + text.text.size() + text.untrusted.size() * sizeof(MarkedText::Range);
  content_ = std::shared_ptr<const String>(new String{std::move(text), is_markup, MemoryCharge(bytes)});
}

Value::Value(Items items, List::Kind kind) {
  for (const Value& item : items) contain(item);
  const size_t bytes = kOverheadBytes + items.size() * sizeof(Value);
  content_ = std::shared_ptr<const List>(new List{std::move(items), kind, MemoryCharge(bytes)});
}

Value::Value(Members members) {
  for (const auto& [key, value] : members) {
    contain(key);
    contain(value);
  }
  const size_t bytes = kOverheadBytes + members.size() * 2 * sizeof(Value);
  content_ = std::shared_ptr<const Dict>(new Dict{std::move(members), MemoryCharge(bytes)});
}

Value::Value(std::shared_ptr<Object> object, const Value& holds) : content_(std::move(object)) { contain(holds); }

void Value::contain(const Value& inner) {
  height_ = std::max(height_, inner.height_ + 1);
  check_depth(height_);
}

Value Value::undefined(const Value& name) {
  Value value;
  if (const auto* text = std::get_if<std::shared_ptr<const String>>(&name.content_)) value.content_ = Undefined{*text};
  return value;
}

Value Value::function(std::function<Value(const Arguments&)> body, const Value& holds) {
  return Value(std::make_shared<Function>(std::move(body)), holds);
}

Integer Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return is_bool() ? Integer{std::get<bool>(content_)} : std::get<Integer>(content_);
}

int64_t Value::index() const { return std::clamp<Integer>(integer(), -(int64_t{1} << 60), int64_t{1} << 60); }

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is_float() ? std::get<double>(content_) : static_cast<double>(integer());
}

const MarkedText& Value::marked() const {
  if (string() == nullptr) refuse("a string");
  return string()->marked;
}

const Members& Value::members() const {
  if (dict() == nullptr) refuse("a dict");
  return dict()->members;
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (string() != nullptr) return !text().empty();
  return object() != nullptr || is_list(List::Kind::kGenerator) || (is_given() && length() > 0);
}

size_t Value::length() const {
  if (is_undefined()) return 0;
  if (string() != nullptr) return count_characters(text());
  if (dict() != nullptr) return members().size();
  if (list() == nullptr || is_list(List::Kind::kGenerator)) refuse("something with a length");
  return list()->items.size();
}

Value Value::iterated() const {
  Items items;
  if (is_list(List::Kind::kGenerator)) {
    items.assign(list()->items.begin() + std::exchange(list()->taken, list()->items.size()), list()->items.end());
  } else if (list() != nullptr) {
    return *this;
  } else if (dict() != nullptr) {
    for (const auto& [key, value] : members()) items.push_back(key);
  } else if (string() != nullptr) {
    for (std::string_view rest = text(); !rest.empty(); rest.remove_prefix(items.back().text().size())) {
      items.emplace_back(part_of(marked(), first_character(rest).bytes));
    }
  } else if (!is_undefined()) {
    refuse("something to loop over");
  }
  return items;
}

std::string_view Value::type_name() const {
  constexpr std::string_view kNames[] = {"undefined", "none", "bool", "int", "float", "str", "", "dict"};
  constexpr std::string_view kListNames[] = {"list", "tuple", "range", "view of a dict", "generator"};
  if (list() != nullptr) return kListNames[static_cast<int>(list()->kind)];
  return object() != nullptr ? object()->type_name() : kNames[content_.index()];
}

void Value::refuse(std::string_view wanted) const {
  const auto* missing = std::get_if<Undefined>(&content_);
  if (missing != nullptr && missing->name) fail("'{:.100}' is undefined", missing->name->marked.text);
  fail("expected {}, but got {}", wanted, type_name());
}

bool equal(const Value& left, const Value& right) {
  if (left.string() != nullptr && right.string() != nullptr) {
    spend_on_bytes(left.text().size() == right.text().size() ? left.text().size() : 0);
    return left.text() == right.text();
  }
  const Nesting nesting;
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.type_name() != right.type_name()) return false;
  if (left.list() != nullptr) return std::ranges::equal(left.list()->items, right.list()->items, equal);
  if (left.dict() == nullptr) return left.object() == right.object();
  return left.length() == right.length() && std::ranges::all_of(left.members(), [&](const auto& member) {
           const Value* other = right.dict()->find(member.first);
           return other != nullptr && equal(member.second, *other);
         });
}

bool less(const Value& left, const Value& right) {
  const Nesting nesting;
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  if (left.is_number()) return left.number() < right.number();
  if (left.string() != nullptr) {
    spend_on_bytes(std::min(left.text().size(), right.text().size()));
    return left.text() < right.text();
  }
  if (!left.has_indexes()) left.refuse("something with an order");
  if (!right.is_list(left.list()->kind)) right.refuse(left.type_name());
  const auto [first, second] = std::ranges::mismatch(left.list()->items, right.list()->items, equal);
  return second != right.list()->items.end() && (first == left.list()->items.end() || less(*first, *second));
}

void set_member(Members& members, const Value& key, Value value) {
  if (key.dict() != nullptr || key.is_list(List::Kind::kList)) key.refuse("a key");
  for (auto& member : members) {
    if (!equal(member.first, key)) continue;
    member.second = std::move(value);
    return;
  }
  members.emplace_back(key, std::move(value));
}

void Arguments::match(std::initializer_list<std::string_view> names, Value* values) const {
  if (positional.size() > names.size())
    fail("expected at most {} arguments, but got {}", names.size(), positional.size());
  std::ranges::copy(positional, values);
  for (const auto& [name, value] : named) {
    const size_t place = std::ranges::find(names, name.text()) - names.begin();
    if (place == names.size() || place < positional.size()) fail("unexpected argument '{:.100}'", name.text());
    values[place] = value;
  }
}

}  // namespace ingot::jinja
