// std::format, with its machinery compiled once: used directly, it adds seconds to the build of each file.
#pragma once

#include <cstdint>
#include <format>
#include <string>
#include <string_view>

namespace ingot {

std::string formatted_from(std::string_view pattern, std::format_args arguments);

template <typename... Args>
std::string formatted(std::format_string<const Args&...> pattern, const Args&... arguments) {
  return formatted_from(pattern.get(), std::make_format_args(arguments...));
}

// "724 MB", "1.2 GB".
std::string formatted_bytes(int64_t bytes);

// "a, b, c", from a range of anything that can be formatted.
template <typename Range>
std::string joined(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += formatted("{}{}", first ? "" : separator, item);
    first = false;
  }
  return text;
}

}  // namespace ingot
