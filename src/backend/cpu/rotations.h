// The sines and cosines of a step's positions, computed once for all the layers that share a rotation.
#pragma once

#include <deque>

#include "backend/cpu/machine.h"
#include "backend/step.h"
#include "graph/ops.h"

namespace ingot::cpu {

class Rotator {
 public:
  Rotator(const Rotation& rotation, const RowKernels& kernels) : rotation_(rotation), kernels_(kernels) {}

  // Turns one head of a row of the step.
  void run(int row, float* head) const { kernels_.rotate(head, columns(), rotation_.interleaved, turns_of(row)); }

 private:
  friend class Rotations;

  int columns() const { return 2 * rotation_.frequencies.size(); }
  float* turns_of(int row) const { return turns_.data() + int64_t{row} * 2 * columns(); }
  void compute_turns(int index, const Row& row, bool stretched) const;

  const Rotation& rotation_;
  const RowKernels& kernels_;
  Buffer<float> turns_;
};

class Rotations {
 public:
  explicit Rotations(Machine& machine) : machine_(machine) {}

  const Rotator& find(const Rotation& rotation);
  void begin_step(const Step& step);

 private:
  Machine& machine_;
  std::deque<Rotator> rotators_;
};

}  // namespace ingot::cpu
