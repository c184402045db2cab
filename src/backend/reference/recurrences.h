// The ops that carry a state from each row of a sequence to the next.
#pragma once

#include <map>

#include "backend/reference/matrix.h"

namespace ingot::reference {

// One op's states, by sequence.
class States {
 public:
  explicit States(int64_t size) : size_(size) {}

  // What the row at this cache index begins with, and updates.
  std::span<float> before(const Run& run, int32_t index) {
    if (index == 0) states_[run.sequence].assign(size_, 0);
    return states_[run.sequence];
  }
  void copy(int from_sequence, int to_sequence) { states_[to_sequence] = states_[from_sequence]; }

 private:
  int64_t size_;
  std::map<int, std::vector<float>> states_;
};

void apply(const Convolution& op, const Call& call, States& states);
void apply(const DeltaRule& op, const Call& call, States& states);
void apply(const SelectiveScan& op, const Call& call, States& states);
void apply(const Recurrence& op, const Call& call, States& states);

}  // namespace ingot::reference
