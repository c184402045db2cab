// A norm that no neighbour took in, with its epilogue. A block takes one group of one row, and holds it in registers.
#include "common.cuh"

constexpr int kOwn = ceil_div(kGroup, kThreads);

// Calls visit(i, column) for the thread's columns.
template <typename Visit>
inline void each(Visit visit) {
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int at = i * kThreads + threadIdx.x;
    if (kGroup % kThreads == 0 || at < kGroup) visit(i, blockIdx.y * kGroup + at);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    normalize(const __grid_constant__ RowArguments arguments, u64* stamp) {
  const i64 row = blockIdx.x;
  float x[kOwn], gains[kOwn], biases[kOwn], operands[kOwn][most(1, Epilogue::kOperands)];
  each([&](int i, int column) {
    gains[i] = Norm::kGain ? arguments.norm.gain[column % Norm::kGainWidth] : 1;
    biases[i] = Norm::kBias ? arguments.norm.bias[column % Norm::kBiasWidth] : 0;
  });
  await_inputs(stamp);
  each([&](int i, int column) {
    x[i] = arguments.x[row * kWidth + column];
    Epilogue::load(arguments.operands, row, column, operands[i]);
  });

  const auto average = [&](auto term) {
    float sum = 0;
    each([&](int i, int) { sum += term(x[i]); });
    return block_reduce<kThreads>(sum, Sum{}) * (1.0F / kGroup);
  };
  const float mean = Norm::kCentered ? average([](float value) { return value; }) : 0;
  const float factor = rsqrtf(average([&](float value) { return (value - mean) * (value - mean); }) + Norm::kEpsilon);
  each([&](int i, int column) {
    const float result = fmaf((x[i] - mean) * factor, gains[i], biases[i]);
    arguments.output[row * kWidth + column] = Epilogue::evaluate(operands[i], &result);
  });
}
