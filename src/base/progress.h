// How slow work tells its caller where it is. The library never prints.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace ingot {

struct Progress {
  enum class Unit { kBytes, kItems };

  std::string_view task;  // "Downloading model.safetensors"
  int64_t done = 0;
  int64_t total = 0;  // the task has ended when `done` reaches it
  Unit unit = Unit::kBytes;
};

// Called on the thread that asked for the work. It may throw to stop that work, and may be empty.
using OnProgress = std::function<void(const Progress&)>;

}  // namespace ingot
