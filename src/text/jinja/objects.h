// The two values that change while a template runs.
#pragma once

#include "text/jinja/value.h"

namespace ingot::jinja {

// Variables by name: those of a scope, or of a `namespace()`.
class Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  std::optional<Value> attribute(std::string_view name) override;
  void set(const Value& name, Value value);
  void clear() { members_.clear(); }

 private:
  Members members_;
  MemoryCharge charge_{sizeof(Namespace)};
};

// The variable `loop`. A loop's condition is tried on an item only when that is needed, since the body may change it.
class Loop final : public Object {
 public:
  using Condition = std::function<bool(const Value& item)>;

  Loop(Value items, Condition condition) : items_(std::move(items)), condition_(std::move(condition)) {}

  std::string_view type_name() const override { return "loop"; }
  std::optional<Value> attribute(std::string_view name) override;

  std::optional<Value> advance();
  // The condition refers to its caller's scope, which this object may outlive.
  void finish() { condition_ = nullptr; }

 private:
  std::optional<Value> item_at(int64_t index);
  int64_t length();

  Value items_;
  Condition condition_;
  size_t tried_ = 0;
  std::vector<size_t> passed_;
  int64_t index_ = -1;
};

}  // namespace ingot::jinja
