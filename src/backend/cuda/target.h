// What kernels are planned and compiled for.
#pragma once

namespace ingot::cuda {

struct Target {
  int architecture = 0;  // 90 for sm_90
  int processors = 0;
  int shared_bytes = 0;  // the most that a block may have

  bool is_hopper() const { return architecture == 90; }
};

}  // namespace ingot::cuda
