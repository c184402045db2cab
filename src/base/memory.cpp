#include "base/memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "base/control_groups.h"

namespace ingot {
namespace {

// The number after the word `key` in one of the kernel's files, or with no key, its first word.
std::optional<int64_t> read_number(const std::filesystem::path& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) continue;
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

// In each version of control groups: the file of the limit, and the statistic of anonymous memory.
constexpr std::pair<const char*, const char*> kNames[] = {{"memory.max", "anon"},
                                                          {"memory.limit_in_bytes", "total_rss"}};

}  // namespace

int64_t available_memory_bytes(const char* root) {
  const std::optional<int64_t> kilobytes = read_number(std::filesystem::path(root) / "proc/meminfo", "MemAvailable:");
  int64_t bytes = kilobytes ? *kilobytes * 1024 : std::numeric_limits<int64_t>::max();
  for (const std::filesystem::path& folder : control_group_folders(root, "memory")) {
    for (const auto& [file, anonymous] : kNames) {
      // The rest of what the group is charged for is cached files, which give way.
      if (const std::optional<int64_t> limit = read_number(folder / file))
        bytes = std::min(bytes, *limit - read_number(folder / "memory.stat", anonymous).value_or(0));
    }
  }
  return bytes;
}

int64_t peak_memory_bytes() { return read_number("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

}  // namespace ingot
