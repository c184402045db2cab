// The vector code that is not a product. A result's bits depend on its own row alone.
#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/kernels/target.h"
#include "graph/expression.h"

namespace ingot::cpu {

// Arrays called padded are aligned to, and may be read and written up to, a multiple of this many floats.
constexpr int kPadding = 16;

struct NormArguments {
  bool centered = false;
  float epsilon = 0;
  const float* gain = nullptr;
  const float* bias = nullptr;
};

// What a softmax over some of the keys leaves besides its weighted sum of values.
struct SoftmaxTotals {
  float highest = 0;  // finite, even if no key was visible
  float sum = 0;      // of exp(score - highest)
};

// Where `out` is as long as an input, it may be that input.
struct RowKernels {
  void (*normalize)(std::span<const float> x, const NormArguments& arguments, float* out);
  // Turns the first `count` columns of a head. `turns` is their cosines and then their signed sines.
  void (*rotate)(float* head, int count, bool interleaved, const float* turns);
  void (*narrow_to_f16)(std::span<const float> x, uint16_t* out);
  void (*scale)(std::span<const float> x, float factor, float* out);
  void (*multiply)(std::span<float> x, const float* factors);
  // out = a * a_factor + b * b_factor.
  void (*blend)(std::span<const float> a, float a_factor, const float* b, float b_factor, float* out);
  // Replaces padded scores by exp(score - highest) from `begin` to `end`, and by 0 elsewhere.
  SoftmaxTotals (*exponentiate)(std::span<float> scores, int begin, int end, float soft_cap);
  // Any term but a leaf, over padded arrays. A reduction takes them as one row.
  void (*apply)(Term::Op op, const float* a, const float* b, const float* c, std::span<float> out);
  // Copies `rows` rows of `columns` floats.
  void (*copy)(const float* source, int64_t source_stride, int rows, int columns, float* out, int64_t out_stride);
};

RowKernels row_kernels(Target target);

}  // namespace ingot::cpu
