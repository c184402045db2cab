// Adds up where passes spend their time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/cuda/plan.h"

namespace ingot::cuda {

// A launch's time runs from when its inputs were ready to when the next one's were, so `stamps` has one more than there
// are launches. Kernels overlap as they always do, and a node's time is what it adds to the pass.
void add_to_profile(std::vector<KernelTime>& profile, const Program& program, const Step& step, const PassShape& shape,
                    std::span<const Launch> launches, std::span<const uint64_t> stamps);

}  // namespace ingot::cuda
