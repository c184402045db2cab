#include "backend/cpu/rotations.h"

#include <cmath>

namespace ingot::cpu {

void Rotator::compute_turns(int index, const Row& row, bool stretched) const {
  const std::vector<float>& frequencies =
      stretched && !rotation_.stretched_frequencies.empty() ? rotation_.stretched_frequencies : rotation_.frequencies;
  const int pairs = frequencies.size();
  float *cosines = turns_of(index), *sines = cosines + columns();
  for (int pair = 0; pair < pairs; ++pair) {
    const int32_t position = row.positions[rotation_.axes.empty() ? 0 : rotation_.axes[pair]];
    const float angle = static_cast<float>(position) * frequencies[pair];
    const int first = rotation_.interleaved ? 2 * pair : pair, second = first + (rotation_.interleaved ? 1 : pairs);
    cosines[first] = cosines[second] = std::cos(angle) * rotation_.scale;
    sines[second] = std::sin(angle) * rotation_.scale;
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
