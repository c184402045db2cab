// The vector code of recurrences. Each call takes a strip of columns, which learn independently and are its lanes. A
// strip's state stays in L1 while the rows of a run pass over it in order.
#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/kernels/target.h"

namespace ingot::cpu {

constexpr int kStripColumns = 64;

constexpr int delta_state_size(int key_width) { return kStripColumns * key_width + 16; }

struct DeltaGates {
  float decay, strength;
};

struct DeltaStrip {
  float* state;  // delta_state_size(key_width), in the kernel's own order
  int key_width;
  int rows;
  int columns;
  const float* queries_and_keys;  // [rows, 2, key_width], scaled
  const DeltaGates* gates;        // [rows]
  const float* values;
  int64_t value_stride;
  float* out;
  int64_t out_stride;
};

// One row.
struct ScanStrip {
  float* state;  // [state_width, kStripColumns]
  int state_width;
  int columns;
  std::span<const float> rates;  // [kStripColumns], or as the state
  const float* steps;            // [kStripColumns]
  const float *x, *b, *c;
  float* out;
};

struct RecurrenceKernels {
  // One row. `weights` is a bias and then each tap, `stride` apart; they and `out` are padded.
  void (*convolve)(std::span<const float* const> window, const float* weights, int64_t stride, std::span<float> out);
  void (*delta_rule)(const DeltaStrip& strip);
  void (*scan)(const ScanStrip& strip);
};

RecurrenceKernels recurrence_kernels(Target target);

}  // namespace ingot::cpu
