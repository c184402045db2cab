// Where the kernel states the limits on this process.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace ingot {

// Those of the process's groups that have `controller`, and of their ancestors, whose limits bind it too. /proc and
// /sys are read under `root`.
inline std::vector<std::filesystem::path> control_group_folders(const std::filesystem::path& root,
                                                                const std::string& controller) {
  std::vector<std::filesystem::path> folders;
  // A line is "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path())
      folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace ingot
