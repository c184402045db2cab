#include "model/language/arguments.h"

#include <algorithm>

#include "base/error.h"

namespace ingot::language {

std::optional<Object> Arguments::take_if_given(std::string_view name) {
  if (taken_ < positional_.size()) return positional_[taken_++];
  const auto found = std::ranges::find(named_, name, [](const auto& entry) { return std::string_view(entry.first); });
  if (found == named_.end()) return std::nullopt;
  Object value = found->second;
  named_.erase(found);
  return value;
}

Object Arguments::take(std::string_view name) {
  std::optional<Object> value = take_if_given(name);
  if (!value) fail("{}() needs the argument '{}'", function_, name);
  return *value;
}

Object Arguments::take(std::string_view name, const Object& otherwise) {
  const std::optional<Object> value = take_if_given(name);
  return value && value->get<Missing>() == nullptr ? *value : otherwise;
}

List Arguments::take_rest() {
  return {positional_.begin() + std::exchange(taken_, positional_.size()), positional_.end()};
}

void Arguments::finish() const {
  if (taken_ < positional_.size()) fail("{}() takes {} arguments, not {}", function_, taken_, positional_.size());
  if (!named_.empty()) fail("{}() has no use for the argument '{}'", function_, named_[0].first);
}

}  // namespace ingot::language
