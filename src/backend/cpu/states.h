// The recurrent states of each sequence, as one block in which every recurrent operation has a part.
#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "backend/cpu/kernels/row_kernels.h"
#include "backend/cpu/memory.h"
#include "backend/step.h"

namespace ingot::cpu {

class States {
 public:
  // Before any step. Returns where the part starts, which is padded.
  int64_t add_part(int64_t floats) { return std::exchange(size_, size_ + round_up(floats, kPadding)); }

  void begin_step(const Step& step) {
    for (const Run& run : step.runs) {
      float* block = reserve(run.sequence);
      if (run.start == 0) std::fill_n(block, size_, 0.0F);
    }
  }

  float* of(const Run& run) const { return blocks_.at(run.sequence).data(); }

  void copy(int from_sequence, int to_sequence) {
    if (from_sequence != to_sequence) std::copy_n(reserve(from_sequence), size_, reserve(to_sequence));
  }

  float* reserve(int sequence) { return blocks_[sequence].reserve(size_); }
  int64_t bytes() const { return size_ * sizeof(float); }

 private:
  int64_t size_ = 0;
  std::map<int, Buffer<float>> blocks_;
};

}  // namespace ingot::cpu
