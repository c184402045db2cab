// The values of the document language. All are immutable, so none can contain itself.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json_fwd.h"
#include "graph/graph.h"

namespace ingot {
class Binding;
}

namespace ingot::language {

class Object;
class Arguments;

// `none`, or something that the checkpoint lacks. Using it is an error that names it.
struct Missing {
  std::string name;
};

// A path in the checkpoint's tree of tensors, which need not exist.
struct Module {
  Binding* binding = nullptr;
  std::string path;
};

// Tensors that have been bound, and perhaps rearranged.
struct Weights {
  Tensor weight;
  std::optional<Tensor> bias;
};

// A value of the graph.
struct Activation {
  ValueId id = 0;
  int width = 0;
  int head = 0;                 // the width of each head; the whole width if it is not cut into heads
  std::optional<SlotId> cache;  // of the attention that made it
};

struct Function {
  std::string name;
  std::function<Object(Arguments&)> call;
};

using List = std::vector<Object>;

struct Dictionary {
  std::string name;  // for errors: "config.rope_scaling"
  std::map<std::string, Object, std::less<>> entries;
};

constexpr int kMaxObjectDepth = 140;

class Object {
 public:
  using Variant = std::variant<Missing, bool, double, std::string, List, Dictionary, Function, Module, Weights,
                               Activation, Rotation>;

  Object() : Object(Missing{}) {}
  template <typename Type>
    requires std::is_constructible_v<Variant, Type>
  Object(Type value) : Object(std::make_shared<const Variant>(std::move(value))) {}
  Object(int number) : Object(static_cast<double>(number)) {}
  Object(int64_t number) : Object(static_cast<double>(number)) {}

  template <typename Type>
  const Type* get() const {
    return std::get_if<Type>(value_.get());
  }

  // Throws unless it is a Type.
  template <typename Type>
  const Type& as() const {
    if (get<Type>() == nullptr) wrong_type(Variant(Type{}).index());
    return *get<Type>();
  }

  int integer() const;
  std::vector<float> floats() const;  // from a list of numbers
  Weights weights() const;            // from Weights, or from a Module, which this binds

  bool exists() const;  // neither Missing nor a Module without a tensor
  bool is_true() const;
  bool operator==(const Object& other) const;

  // How many values it holds, shared or not: what it can cost to compare or print.
  int64_t size() const { return size_; }

  // As a document would write it; a string at the top has no quotes.
  std::string text() const;
  // "the string 'a'", "a list".
  std::string description() const;

  // An error in using it says that it is the value of `name`.
  Object named(std::string name) const;

 private:
  explicit Object(std::shared_ptr<const Variant> value);
  [[noreturn]] void wrong_type(size_t wanted) const;
  [[noreturn]] void refuse_as(std::string_view wanted) const;

  std::shared_ptr<const Variant> value_;
  std::shared_ptr<const std::string> name_;
  int depth_ = 0;
  int64_t size_ = 1;
};

Object object_from_json(const Json& json, const std::string& name);

}  // namespace ingot::language
