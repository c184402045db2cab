// The file that keeps each card's fastest ways to run a product.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "backend/cuda/tuning.h"

namespace ingot::cuda {

// One program's and one card's part of the cache, or of the file that INGOT_CUDA_TUNING pins.
class TuningFile {
 public:
  // Throws if a pinned file is faulty. A faulty cache counts as empty.
  TuningFile(const Gpu& gpu, const Program& program);

  // Whether new choices would be kept.
  bool takes_more() const;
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

}  // namespace ingot::cuda
