// Timing the ways in which a card may run a product. All give the same bits.
#pragma once

#include <array>
#include <functional>

#include "backend/cuda/launcher.h"
#include "base/stopwatch.h"

namespace ingot::cuda {

constexpr std::array kTunedRows = {1, 8, 32, 16};  // the most used first

inline PassShape tuned_shape(int rows) { return {.rows = rows, .outputs = rows}; }

// Returns the seconds that a step takes with the program's choices, when it is one run of generated rows.
using StepTimer = std::function<double(const Step& step)>;

// Gives the program a choice for each shape that lacks one, by timing whole steps, since kernels overlap. It leaves for
// another time what it has not reached when `clock` shows some seconds. Returns the new choices.
Choices tune(Program& program, Launcher& launcher, const StepTimer& time, const Stopwatch& clock,
             const OnProgress& on_progress);

}  // namespace ingot::cuda
