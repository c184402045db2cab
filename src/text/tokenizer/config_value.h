// Typed members of a config file or of GGUF's metadata, with errors that name the key.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/json.h"

namespace ingot::tokenizer {

// `Type` is bool, int64_t, double or std::string_view.
template <typename Type>
Type value_as(const Json& value, std::string_view key) {
  if constexpr (std::is_same_v<Type, std::string_view>) {
    if (value.is_string()) return value.get_ref<const std::string&>();
  } else if constexpr (std::is_same_v<Type, bool>) {
    if (value.is_boolean()) return value.get<bool>();
  } else {
    if (std::is_integral_v<Type> ? value.is_number_integer() : value.is_number()) return value.get<Type>();
  }
  fail("{}: unexpected value {:.60}", key, json_text(value));
}

template <typename Type>
std::optional<Type> find_value(const Json& object, std::string_view key) {
  const Json* member = find_member(object, key);
  return member == nullptr ? std::nullopt : std::optional(value_as<Type>(*member, key));
}

}  // namespace ingot::tokenizer
