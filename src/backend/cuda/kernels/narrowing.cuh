// Turns a row of a linear's input into f16, after its norm. The row is scaled by a power of two that brings its largest
// value just under 2^15, so no activation overflows, and each keeps 11 bits.
//
// Needs kInputs, kParts (2 keeps what rounding left, for F32 weights) and the norm's description, InputNorm.
#pragma once

#include "common.cuh"

constexpr int kPaddedInputs = round_up(kInputs, kBlockColumns);

// Where the streaming kernel wants a column, in halves: [32 columns][part][row][t], so that lane 4g + t loads row g's
// right operands for two steps at once.
template <int kGroupRows>
inline int streaming_offset(int row, int column, int part) {
  return ((column / 32 * kParts + part) * kGroupRows + row) * 32 + column % 8 / 2 * 8 + column % 32 / 8 * 2;
}

// By a whole block. Each thread keeps its columns, four at a time, in registers.
class RowNarrower {
 public:
  // Reads only weights.
  explicit RowNarrower(const NormVectors& norm) : bias_(norm.bias) {
    if constexpr (InputNorm::kGain) load(norm.gain, gain_);
  }

  // Calls store(column, part, two pairs), and returns the factor that restores the row.
  template <typename Store>
  float narrow(const float* x, Store store) const {
    Columns values;
    load(x, values);
    if constexpr (InputNorm::kCentered) center(values);

    float2 totals = {0, 0};  // the sum of squares, and the largest magnitude
    each([&](int i, int j) {
      if constexpr (InputNorm::kPresent) totals.x = fmaf(values[i][j], values[i][j], totals.x);
      if constexpr (InputNorm::kGain) values[i][j] *= gain_[i][j];
      totals.y = fmaxf(totals.y, fabsf(values[i][j]));
    });
    const auto join = [](float2 a, float2 b) { return float2{InputNorm::kPresent ? a.x + b.x : 0, fmaxf(a.y, b.y)}; };
    totals = block_reduce<kLinearThreads>(totals, join, true);
    float factor = InputNorm::kPresent ? rsqrtf(totals.x * (1.0F / kInputs) + InputNorm::kEpsilon) : 1;
    if constexpr (InputNorm::kBias) {
      totals.y = add_bias(values, factor);
      factor = 1;
    }

    const int exponent = max(__float_as_int(totals.y) >> 23, 16) - 127 - 14;
    each([&](int i, int j) { values[i][j] *= power_of_two(-exponent); });
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (column(i) >= kPaddedInputs) break;
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const u32 pairs[] = {pack_halves(values[i][0], values[i][1]), pack_halves(values[i][2], values[i][3])};
        store(column(i), part, pairs);
#pragma unroll
        for (int j = 0; j < 4; ++j) values[i][j] -= half_of(pairs[j / 2], j % 2);
      }
    }
    return factor * power_of_two(exponent);
  }

 private:
  static constexpr int kQuads = ceil_div(kPaddedInputs, 4 * kLinearThreads);
  using Columns = float[kQuads][4];

  static int column(int quad) { return (quad * kLinearThreads + threadIdx.x % kLinearThreads) * 4; }

  template <typename Visit>
  static void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kQuads * 4; ++i) visit(i / 4, i % 4);
  }

  static void load(const float* row, Columns& values) {
    if constexpr (kInputs % 4 == 0) {
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        const float4 quad = column(i) < kInputs ? *reinterpret_cast<const float4*>(row + column(i)) : float4{};
        values[i][0] = quad.x, values[i][1] = quad.y, values[i][2] = quad.z, values[i][3] = quad.w;
      }
    } else {
      each([&](int i, int j) { values[i][j] = column(i) + j < kInputs ? row[column(i) + j] : 0; });
    }
  }

  static void center(Columns& values) {
    float sum = 0;
    each([&](int i, int j) { sum += values[i][j]; });
    const float mean = block_reduce<kLinearThreads>(sum, Sum{}, true) / kInputs;
    each([&](int i, int j) { values[i][j] = column(i) + j < kInputs ? values[i][j] - mean : 0; });
  }

  // Returns the new largest magnitude.
  float add_bias(Columns& values, float factor) const {
    Columns bias;
    load(bias_, bias);
    float largest = 0;
    each([&](int i, int j) {
      values[i][j] = fmaf(values[i][j], factor, bias[i][j]);
      largest = fmaxf(largest, fabsf(values[i][j]));
    });
    return block_reduce<kLinearThreads>(largest, Maximum{});
  }

  Columns gain_;
  const float* bias_;
};

// One of kGroupRows rows, in the streaming kernel's layout.
template <int kGroupRows>
inline float narrow_for_streaming(const RowNarrower& narrower, const float* x, u16* group, int row) {
  return narrower.narrow(x, [&](int column, int part, const u32(&pairs)[2]) {
    *reinterpret_cast<u32*>(group + streaming_offset<kGroupRows>(row, column, part)) = pairs[0];
    *reinterpret_cast<u32*>(group + streaming_offset<kGroupRows>(row, column + 2, part)) = pairs[1];
  });
}
