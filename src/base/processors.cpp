#include "base/processors.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <set>

#include <sched.h>

#include "base/control_groups.h"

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
  int count = cores.size();
  for (const fs::path& folder : control_group_folders(root, "cpu")) count = std::min(count, quota_of_group(folder));
  return std::max(1, count);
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
