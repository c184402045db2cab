// Timing the ways in which a card may run a product, and the file that keeps the fastest. All give the same bits.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "backend/cuda/launcher.h"
#include "base/stopwatch.h"

namespace ingot::cuda {

// One program's and one card's part of the cache, or of the file that INGOT_CUDA_TUNING pins.
class TuningFile {
 public:
  // Throws if a pinned file is faulty. A faulty cache counts as empty.
  TuningFile(const Gpu& gpu, const Program& program);

  bool is_cache() const { return is_cache_; }
  const Choices& choices() const { return choices_; }

  // Beside those that any process has added. A cache that cannot be written costs only time.
  void add(const Choices& choices) const;

  // A line for each shape, with its choice and where that came from.
  std::vector<std::string> describe() const;

 private:
  std::string device_;
  std::filesystem::path path_;
  bool is_cache_;
  Candidates candidates_;
  Choices choices_;
};

// Returns the seconds that a step takes with the program's choices, when it is one run of generated rows.
using StepTimer = std::function<double(const Step& step)>;

// Gives the program a choice for each shape that lacks one, by timing whole steps, since kernels overlap. It leaves for
// another time what it has not reached when `clock` shows some seconds. Returns the new choices.
Choices tune(Program& program, Launcher& launcher, const StepTimer& time, const Stopwatch& clock,
             const OnProgress& on_progress);

}  // namespace ingot::cuda
