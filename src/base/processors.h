// How much of the machine's processor this process may use.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ingot {

// The numbers of the hardware threads in the process's affinity mask.
std::vector<int> allowed_processors();

// The physical cores behind `processors`, and no more than the cgroup's quota of processor time pays for. /proc and
// /sys are read under `root`.
int usable_cores(const std::vector<int>& processors = allowed_processors(), const std::filesystem::path& root = "/");

// "AMD EPYC 9B45".
std::string processor_name();

}  // namespace ingot
