// The values of a template, which behave as Python's do. All but namespaces are immutable, and copies are cheap.
#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/jinja/budget.h"
#include "text/marked_text.h"

namespace ingot::jinja {

class Value;
struct Arguments;

using Integer = __int128;  // schemas hold the bounds of both int64 and uint64
using Items = std::vector<Value>;
using Members = std::vector<std::pair<Value, Value>>;

struct String {
  MarkedText marked;
  bool is_markup = false;  // made by `safe` or `escape`: text that is added to it gets HTML escapes
  MemoryCharge charge;
};

struct List {
  enum class Kind { kList, kTuple, kRange, kView, kGenerator };

  Items items;
  Kind kind = Kind::kList;
  MemoryCharge charge;
  mutable size_t taken = 0;  // a generator gives each item once
};

struct Dict {
  Members members;
  MemoryCharge charge;

  const Value* find(const Value& key) const;
};

// A function, a namespace or a loop.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual std::optional<Value> attribute(std::string_view name);
  virtual Value call(const Arguments& arguments);
};

class Value {
 public:
  struct Undefined {
    std::shared_ptr<const String> name;
  };

  Value();  // undefined
  // Inlined at each use, these would make every file of the interpreter slow to compile.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  Value(std::nullptr_t) : content_(nullptr) {}
  Value(bool flag) : content_(flag) {}
  Value(Integer number) : content_(number) {}
  Value(std::integral auto number) : content_(Integer{number}) {}
  Value(double number) : content_(number) {}
  Value(MarkedText text, bool is_markup = false);
  Value(std::string text) : Value(MarkedText{.text = std::move(text)}) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(Items items, List::Kind kind = List::Kind::kList);
  Value(Members members);  // whose keys differ
  // `holds` is a value that the object keeps alive.
  explicit Value(std::shared_ptr<Object> object, const Value& holds = {});

  static Value undefined(const Value& name);
  static Value function(std::function<Value(const Arguments&)> body, const Value& holds = {});

  bool is_undefined() const { return std::holds_alternative<Undefined>(content_); }
  bool is_none() const { return std::holds_alternative<std::nullptr_t>(content_); }
  bool is_given() const { return !is_undefined() && !is_none(); }
  bool is_bool() const { return std::holds_alternative<bool>(content_); }
  bool is_float() const { return std::holds_alternative<double>(content_); }
  bool is_integer() const { return is_bool() || std::holds_alternative<Integer>(content_); }
  bool is_number() const { return is_integer() || is_float(); }
  bool is_markup() const { return string() != nullptr && string()->is_markup; }
  bool is_list(List::Kind kind) const { return list() != nullptr && list()->kind == kind; }
  bool has_indexes() const { return list() != nullptr && list()->kind <= List::Kind::kRange; }

  // Null for a value of another type.
  const String* string() const { return pointer<const String>(); }
  const List* list() const { return pointer<const List>(); }
  const Dict* dict() const { return pointer<const Dict>(); }
  Object* object() const { return pointer<Object>(); }

  // These throw for a value of another type.
  Integer integer() const;
  int64_t index() const;  // an integer, clamped
  double number() const;
  const MarkedText& marked() const;
  std::string_view text() const { return marked().text; }
  const Members& members() const;

  bool is_true() const;
  size_t length() const;
  // What a loop over this would give, as a list.
  Value iterated() const;
  std::string_view type_name() const;

  // Throws: this is not the `wanted` kind of value.
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  template <typename Type>
  Type* pointer() const {
    const auto* shared = std::get_if<std::shared_ptr<Type>>(&content_);
    return shared != nullptr ? shared->get() : nullptr;
  }

  void contain(const Value& inner);

  std::variant<Undefined, std::nullptr_t, bool, Integer, double, std::shared_ptr<const String>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>, std::shared_ptr<Object>>
      content_;
  int height_ = 0;  // bounded, since a value is destroyed by recursion
};

bool equal(const Value& left, const Value& right);
// Throws for values that have no order.
bool less(const Value& left, const Value& right);
void set_member(Members& members, const Value& key, Value value);

struct Arguments {
  Items positional;
  Members named;

  // The arguments of these parameters, undefined where one is not given. Throws if there are others.
  template <typename... Names>
  std::array<Value, sizeof...(Names)> take(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    match({std::string_view(names)...}, values.data());
    return values;
  }

 private:
  void match(std::initializer_list<std::string_view> names, Value* values) const;
};

}  // namespace ingot::jinja
