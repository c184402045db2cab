#include "base/memory.h"

#include <algorithm>
#include <array>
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

// How one version of control groups names things.
struct Hierarchy {
  std::string_view marker;  // before the group, on its line of /proc/self/cgroup
  std::string_view mount, limit, anonymous;
};

constexpr std::array<Hierarchy, 2> kHierarchies = {{
    {"::/", "sys/fs/cgroup", "memory.max", "anon"},
    {":memory:/", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"},
}};

int64_t control_group_headroom(const std::filesystem::path& root, const Hierarchy& hierarchy) {
  std::ifstream groups(root / "proc/self/cgroup");
  std::filesystem::path group;
  for (std::string line; std::getline(groups, line);) {
    if (const size_t at = line.find(hierarchy.marker); at != std::string::npos)
      group = line.substr(at + hierarchy.marker.size());
  }
  for (int64_t headroom = std::numeric_limits<int64_t>::max();; group = group.parent_path()) {
    const std::filesystem::path folder = root / hierarchy.mount / group;
    if (const std::optional<int64_t> limit = read_number(folder / hierarchy.limit)) {
      // The rest of what the group is charged for is cached files, which give way.
      headroom = std::min(headroom, *limit - read_number(folder / "memory.stat", hierarchy.anonymous).value_or(0));
    }
    if (!group.has_relative_path()) return headroom;
  }
}

}  // namespace

int64_t available_memory_bytes(const char* root) {
  const std::optional<int64_t> kilobytes = read_number(std::filesystem::path(root) / "proc/meminfo", "MemAvailable:");
  int64_t bytes = kilobytes ? *kilobytes * 1024 : std::numeric_limits<int64_t>::max();
  for (const Hierarchy& hierarchy : kHierarchies) bytes = std::min(bytes, control_group_headroom(root, hierarchy));
  return bytes;
}

int64_t peak_memory_bytes() { return read_number("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

}  // namespace ingot
