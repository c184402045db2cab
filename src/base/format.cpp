#include "base/format.h"

namespace ingot {

std::string formatted_from(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

std::string formatted_bytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return formatted("{:.1f} GB", size / 1e9);
  if (size >= 1e6) return formatted("{:.0f} MB", size / 1e6);
  if (size >= 1e3) return formatted("{:.0f} kB", size / 1e3);
  return formatted("{} B", bytes);
}

}  // namespace ingot
