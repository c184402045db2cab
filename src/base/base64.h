// Reads base64.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ingot {

// Nothing for other text. Line breaks, and a lack of padding, are allowed.
inline std::optional<std::string> from_base64(std::string_view text) {
  static constexpr auto kValues = [] {  // each plus one
    std::array<uint8_t, 256> values{};
    constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < kDigits.size(); ++i) values[kDigits[i]] = i + 1;
    return values;
  }();
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const unsigned char digit : text.substr(0, text.find_last_not_of("=\r\n") + 1)) {
    if (digit == '\r' || digit == '\n') continue;
    if (kValues[digit] == 0) return std::nullopt;
    bits = bits << 6 | (kValues[digit] - 1);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

}  // namespace ingot
