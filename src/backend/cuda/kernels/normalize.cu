// A norm that no neighbour took in, with its epilogue. A block takes one group of one row.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kThreads)
    normalize(const __grid_constant__ RowArguments arguments, u64* stamp) {
  await_inputs(stamp);
  const int row = blockIdx.x, first = blockIdx.y * kGroup;
  const float* x = arguments.x + i64{row} * kWidth + first;
  const auto average = [&](auto term) {
    float sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < kGroup; i += kThreads) sum += term(x[i]);
    return block_reduce<kThreads>(sum, Sum{}) / kGroup;
  };
  const float mean = Norm::kCentered ? average([](float value) { return value; }) : 0;
  const float factor = rsqrtf(average([&](float value) { return (value - mean) * (value - mean); }) + Norm::kEpsilon);
  for (int i = threadIdx.x; i < kGroup; i += kThreads) {
    float result = (x[i] - mean) * factor, operands[most(1, Epilogue::kOperands)];
    if constexpr (Norm::kGain) result *= arguments.norm.gain[(first + i) % Norm::kGainWidth];
    if constexpr (Norm::kBias) result += arguments.norm.bias[(first + i) % Norm::kBiasWidth];
    Epilogue::load(arguments.operands, row, first + i, operands);
    arguments.output[i64{row} * kWidth + first + i] = Epilogue::evaluate(operands, &result);
  }
}
