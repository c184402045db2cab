#include "backend/cpu/kernels/target.h"

#include <cstdlib>

#include <hwy/targets.h>

#include "base/error.h"

namespace ingot::cpu {
namespace {

constexpr Target kTargets[] = {
    {"avx512-bf16", HWY_AVX3_ZEN4}, {"avx512", HWY_AVX3_DL},        {"avx2", HWY_AVX2},
    {"neon-dot", HWY_NEON_BF16},    {"neon", HWY_NEON_WITHOUT_AES}, {"wasm-simd", HWY_WASM},
};

}  // namespace

std::vector<Target> supported_targets() {
  const int64_t supported = hwy::SupportedTargets();
  std::vector<Target> targets;
  for (const Target& target : kTargets) {
    if (supported & target.highway_bit) targets.push_back(target);
  }
  // Intel's bf16 dot product is no faster than f32, so Highway does not report it; but it may be forced.
  if ((supported & HWY_AVX3_SPR) && !(supported & HWY_AVX3_ZEN4)) targets.push_back(kTargets[0]);
  return targets;
}

Target chosen_target() {
  const std::vector<Target> targets = supported_targets();
  if (targets.empty()) fail("the processor has neither AVX2 nor NEON");
  const char* forced = std::getenv(kTargetVariable);
  if (forced == nullptr || *forced == 0) return targets.front();
  std::vector<std::string_view> names;
  for (const Target& target : targets) {
    if (target.name == forced) return target;
    names.push_back(target.name);
  }
  fail("{} is \"{}\", but this processor runs only: {}", kTargetVariable, forced, joined(names));
}

}  // namespace ingot::cpu
