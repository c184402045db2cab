// A head's norm and rotation, by one warp. Lane l takes the columns l, l + 32 and so on, and reads each one's partner
// in the rotation for itself.
#pragma once

#include "common.cuh"

template <int kWidth, typename Norm, typename Rotation>
class HeadPreparer {
 public:
  static constexpr int kOwn = ceil_div(kWidth, 32);

  // Reads nothing that a kernel writes, nor does choose_head.
  HeadPreparer(const HeadVectors& vectors, const RowData& row) : norm_(vectors.norm) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      cosine_[i] = 1, sine_[i] = 0;
      if (!turns(column(i))) continue;
      const int pair = Rotation::kInterleaved ? min(column(i), partner(i)) / 2 : min(column(i), partner(i));
      const Turn turn = vectors.turns[pair];
      const float angle =
          row.positions[Rotation::kAxes ? turn.axis : 0] * (row.stretched ? turn.stretched_frequency : turn.frequency);
      const double revolutions = angle * 0.15915494309189535;
      sincospif(static_cast<float>(2 * (revolutions - rint(revolutions))), &sine_[i], &cosine_[i]);
      cosine_[i] *= Rotation::kScale;
      sine_[i] *= column(i) < partner(i) ? -Rotation::kScale : Rotation::kScale;
    }
  }

  void choose_head(int head) {
    each([&](int i, int side, int at) {
      if constexpr (Norm::kGain) gain_[i][side] = norm_.gain[(head * kWidth + at) % Norm::kGainWidth];
      if constexpr (Norm::kBias) bias_[i][side] = norm_.bias[(head * kWidth + at) % Norm::kBiasWidth];
    });
  }

  // Calls store(column, value) for kStored columns, with zeros past the head's width.
  template <int kStored, typename Store>
  void prepare(const float* x, Store store) const {
    float values[kOwn][2];
    each([&](int i, int side, int at) { values[i][side] = x[at]; });
    if constexpr (Norm::kPresent) normalize(values);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const float value = turns(column(i)) ? values[i][0] * cosine_[i] + values[i][1] * sine_[i] : values[i][0];
      if (column(i) < kStored) store(column(i), column(i) < kWidth ? value : 0);
    }
  }

 private:
  static int column(int i) { return i * 32 + lane_index(); }
  static bool turns(int column) { return column < 2 * Rotation::kPairs; }

  static int partner(int i) {
    if (!turns(column(i))) return column(i);
    if (Rotation::kInterleaved) return column(i) ^ 1;
    return column(i) < Rotation::kPairs ? column(i) + Rotation::kPairs : column(i) - Rotation::kPairs;
  }

  // Side 0 is the lane's own column, and side 1 its partner.
  template <typename Visit>
  static void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * kOwn; ++i)
      visit(i / 2, i % 2, min(i % 2 == 0 ? column(i / 2) : partner(i / 2), kWidth - 1));
  }

  void normalize(float (&values)[kOwn][2]) const {
    const auto average = [&](auto term) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kOwn; ++i) sum += column(i) < kWidth ? term(values[i][0]) : 0;
      return warp_reduce(sum, Sum{}) * (1.0F / kWidth);
    };
    const float mean = Norm::kCentered ? average([](float value) { return value; }) : 0;
    const float factor = rsqrtf(average([&](float value) { return (value - mean) * (value - mean); }) + Norm::kEpsilon);
    each([&](int i, int side, int) {
      values[i][side] = (values[i][side] - mean) * factor;
      if constexpr (Norm::kGain) values[i][side] *= gain_[i][side];
      if constexpr (Norm::kBias) values[i][side] += bias_[i][side];
    });
  }

  NormVectors norm_;
  float cosine_[kOwn], sine_[kOwn], gain_[kOwn][2], bias_[kOwn][2];
};

struct NoNorm {
  static constexpr bool kPresent = false, kCentered = false, kGain = false, kBias = false;
  static constexpr float kEpsilon = 0;
};

struct NoRotation {
  static constexpr int kPairs = 0;
  static constexpr bool kInterleaved = false, kAxes = false;
  static constexpr float kScale = 1;
};
