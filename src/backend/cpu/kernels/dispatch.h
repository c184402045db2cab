// Tells Highway which targets to compile a file for, and picks among them. It comes before any Highway header.
//
// The choice is a value and not Highway's global one, because packed weights suit only the target that packed them.
#pragma once

#include <initializer_list>
#include <utility>

#include "backend/cpu/kernels/target.h"

#if defined(__x86_64__)
#define HWY_BASELINE_TARGETS HWY_AVX2
// AVX3_ZEN4 adds only the bf16 dot product to AVX3_DL, so a file that has no use for it saves a third of its build.
#ifdef INGOT_CPU_USES_BF16_DOT
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3_DL | HWY_AVX3_ZEN4))
#else
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3_DL))
#endif
#elif defined(__wasm__)
#define HWY_COMPILE_ONLY_STATIC  // a module that holds an instruction which the browser lacks does not load at all
#else
#define HWY_BASELINE_TARGETS HWY_NEON_WITHOUT_AES
#define HWY_DISABLED_TARGETS (~(HWY_NEON_WITHOUT_AES | HWY_NEON_BF16))
#endif

// The file's function `entry`, as compiled for the best target that is no better than `target`.
#define INGOT_CPU_ENTRY(target) best_entry(target, {HWY_VISIT_TARGETS(INGOT_CPU_ENTRY_OF)})
#define INGOT_CPU_ENTRY_OF(bit, space) std::pair{int64_t{bit}, &space::entry},

namespace ingot::cpu {

template <typename Function>
Function best_entry(Target target, std::initializer_list<std::pair<int64_t, Function>> entries) {
  std::pair<int64_t, Function> best{INT64_MAX, nullptr};
  for (const auto& entry : entries) {
    if (entry.first >= target.highway_bit && entry.first < best.first) best = entry;
  }
  return best.second;
}

}  // namespace ingot::cpu
