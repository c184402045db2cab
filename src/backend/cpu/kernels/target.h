// The instruction sets for which the kernels are compiled.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ingot::cpu {

constexpr const char* kTargetVariable = "INGOT_CPU_TARGET";

struct Target {
  std::string_view name;
  int64_t highway_bit = 0;  // lower is better
};

// Those that this processor runs, the default first.
std::vector<Target> supported_targets();

// The one that kTargetVariable names, or else the default. Throws if the processor does not run it.
Target chosen_target();

}  // namespace ingot::cpu
