#include "base/processors.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <set>

#include <sched.h>

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr int kNoQuota = std::numeric_limits<int>::max();

// Rounds down, since a thread that the kernel throttles holds up all the others.
int quota_of_group(const fs::path& folder) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::min<int64_t>(quota / period, kNoQuota) : kNoQuota;
}

// A line of /proc/self/cgroup is "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1. The quotas of a
// group's ancestors bind it too.
int quota_in_cores(const fs::path& root) {
  int cores = kNoQuota;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    cores = std::min(cores, quota_of_group(folder));
    for (const fs::path& part : fs::path(path).relative_path()) cores = std::min(cores, quota_of_group(folder /= part));
  }
  return cores;
}

}  // namespace

std::vector<int> allowed_processors() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {0};
  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &mask)) processors.push_back(processor);
  }
  return processors;
}

int usable_cores(const std::vector<int>& processors, const fs::path& root) {
  std::set<std::string> cores;
  for (const int processor : processors) {
    std::string siblings = std::to_string(processor);
    std::ifstream(root / "sys/devices/system/cpu" / ("cpu" + siblings) / "topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
  }
  return std::max(1, std::min<int>(cores.size(), quota_in_cores(root)));
}

std::string processor_name() {
  std::ifstream information("/proc/cpuinfo");
  for (std::string line; std::getline(information, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "Processor";
}

}  // namespace ingot
