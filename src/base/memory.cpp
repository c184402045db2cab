#include "base/memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace ingot {
namespace {

// The number after the word `key` in one of the kernel's files, or with no key, its first word.
std::optional<int64_t> read_number(const std::filesystem::path& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) continue;
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

int64_t control_group_headroom() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::ifstream groups("/proc/self/cgroup");
  std::string line;
  while (std::getline(groups, line) && !line.starts_with("0::/")) continue;

  int64_t headroom = std::numeric_limits<int64_t>::max();
  for (std::filesystem::path group = groups ? line.substr(4) : "";; group = group.parent_path()) {
    if (const std::optional<int64_t> limit = read_number(root / group / "memory.max")) {
      // The rest of what the group is charged for is cached files, which give way.
      headroom = std::min(headroom, *limit - read_number(root / group / "memory.stat", "anon").value_or(0));
    }
    if (group.empty()) return headroom;
  }
}

}  // namespace

int64_t available_memory_bytes() {
  const std::optional<int64_t> kilobytes = read_number("/proc/meminfo", "MemAvailable:");
  return kilobytes ? std::min(*kilobytes * 1024, control_group_headroom()) : control_group_headroom();
}

int64_t peak_memory_bytes() { return read_number("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

}  // namespace ingot
