// Whole-number arithmetic for grids and layouts.
#pragma once

#include <cstdint>

namespace ingot::webgpu {

constexpr int64_t kWordBytes = 4;
constexpr int kMostGroups = 65535;  // along one axis of a grid

constexpr int64_t divided_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t padded(int64_t value, int64_t multiple) { return divided_up(value, multiple) * multiple; }

}  // namespace ingot::webgpu
