#include "text/jinja/objects.h"

#include "base/error.h"

namespace ingot::jinja {

std::optional<Value> Namespace::attribute(std::string_view name) {
  spend_on_bytes(members_.size() * (8 + name.size()));
  for (const auto& [key, value] : members_) {
    if (key.text() == name) return value;
  }
  return std::nullopt;
}

void Namespace::set(const Value& name, Value value) {
  const size_t before = members_.size();
  set_member(members_, name, std::move(value));
  if (members_.size() > before) charge_.add(sizeof members_[0]);
}

std::optional<Value> Loop::item_at(int64_t index) {
  const Items& items = items_.list()->items;
  while (std::ssize(passed_) <= index && tried_ < items.size() && condition_) {
    const size_t place = tried_++;
    if (condition_(items[place])) passed_.push_back(place);
  }
  return index >= 0 && index < std::ssize(passed_) ? std::optional(items[passed_[index]]) : std::nullopt;
}

int64_t Loop::length() {
  item_at(INT64_MAX);
  return std::ssize(passed_);
}

std::optional<Value> Loop::advance() { return item_at(++index_); }

std::optional<Value> Loop::attribute(std::string_view name) {
  if (name == "index0" || name == "index") return index_ + (name == "index" ? 1 : 0);
  if (name == "first") return index_ == 0;
  if (name == "last") return !item_at(index_ + 1);
  if (name == "previtem" || name == "nextitem") return item_at(index_ + (name == "nextitem" ? 1 : -1));
  if (name == "length") return length();
  if (name == "revindex0" || name == "revindex") return length() - index_ - (name == "revindex" ? 0 : 1);
  if (name == "depth0" || name == "depth") return name == "depth" ? 1 : 0;
  if (name != "cycle") return std::nullopt;
  return Value::function([index = index_](const Arguments& arguments) {
    if (arguments.positional.empty()) fail("loop.cycle needs something to cycle through");
    return arguments.positional[index % arguments.positional.size()];
  });
}

}  // namespace ingot::jinja
