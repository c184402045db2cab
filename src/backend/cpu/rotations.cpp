#include "backend/cpu/rotations.h"

#include <tuple>

#include "backend/host_backend.h"

namespace ingot::cpu {

void Rotator::compute_turns(int index, const Row& row, bool stretched) const {
  const int pairs = rotation_.frequencies.size();
  float *cosines = turns_of(index), *sines = cosines + columns();
  for (int pair = 0; pair < pairs; ++pair) {
    const int first = rotation_.interleaved ? 2 * pair : pair, second = first + (rotation_.interleaved ? 1 : pairs);
    std::tie(cosines[second], sines[second]) = turn_of(rotation_, pair, row, stretched);
    cosines[first] = cosines[second];
    sines[first] = -sines[second];
  }
}

const Rotator& Rotations::find(const Rotation& rotation) {
  for (const Rotator& rotator : rotators_) {
    if (rotator.rotation_ == rotation) return rotator;
  }
  return rotators_.emplace_back(rotation, machine_.kernels);
}

void Rotations::begin_step(const Step& step) {
  std::vector<bool> stretched;
  for (const Run& run : step.runs) stretched.insert(stretched.end(), run.count, run.stretched);
  for (Rotator& rotator : rotators_) {
    rotator.turns_.reserve(step.rows.size() * 2 * rotator.columns());
    machine_.pool.run(step.rows.size(),
                      [&](int row, int /*thread*/) { rotator.compute_turns(row, step.rows[row], stretched[row]); });
  }
}

}  // namespace ingot::cpu
