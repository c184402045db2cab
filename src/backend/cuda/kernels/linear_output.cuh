// What becomes of a linear's sums: scaling, bias and the epilogue.
//
// Needs kSegments, segment_outputs(segment), Epilogue, and kJoined: whether the epilogue joins all segments in one
// output.
#pragma once

#include "common.cuh"

constexpr int kResults = kJoined ? kSegments : 1;  // that make one output value

struct Place {
  int segment;
  int index;  // past the segment's end, if past the last
};

// Unit number `index` of all the segments, each of which is cut into units of kUnit outputs.
template <int kUnit>
inline Place locate(int index) {
  int segment = 0;
#pragma unroll
  for (int i = 0; i + 1 < kSegments; ++i) {
    const int units = ceil_div(segment_outputs(i), kUnit);
    if (!kJoined && segment == i && index >= units) ++segment, index -= units;
  }
  return {segment, index};
}

// Each matrix of a stack starts a new tile.
template <typename Format>
inline const u8* tile_start(const LinearArguments& arguments, int segment, int expert, int tile) {
  constexpr i64 kTileBytes = i64{ceil_div(kInputs, Format::kColumns)} * Format::kBytes;
  return arguments.segments[segment].matrix.tiles +
         (expert * ceil_div(segment_outputs(segment), kTileRows) + tile) * kTileBytes;
}

class OutputColumn {
 public:
  struct Inputs {
    float at[most(1, Epilogue::kOperands)];
  };

  // Reads only weights.
  OutputColumn(const LinearArguments& arguments, int segment, int expert, int column)
      : column_(column), width_(segment_outputs(segment)), output_(arguments.segments[segment].output + column) {
#pragma unroll
    for (int i = 0; i < kResults; ++i) {
      const LinearArguments::Segment& source = arguments.segments[kJoined ? i : segment];
      exponents_[i] = exists() ? source.matrix.exponents[expert * width_ + column] : 0;
      biases_[i] = exists() && source.bias != nullptr ? source.bias[expert * width_ + column] : 0;
    }
  }

  bool exists() const { return column_ < width_; }

  // Apart from store, so that the loads can be under way long before.
  Inputs load(const LinearArguments& arguments, int row) const {
    Inputs inputs;
    Epilogue::load(arguments.operands, row, column_, inputs.at);
    return inputs;
  }

  void store(int row, const float (&sums)[kResults], float factor, const Inputs& inputs) const {
    float results[kResults];
#pragma unroll
    for (int i = 0; i < kResults; ++i) results[i] = fmaf(sums[i] * power_of_two(exponents_[i]), factor, biases_[i]);
    output_[i64{row} * width_] = Epilogue::evaluate(inputs.at, results);
  }

 private:
  int column_, width_;
  float* output_;
  int exponents_[kResults];
  float biases_[kResults];
};
