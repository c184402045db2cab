// An expression. One with reductions takes a block for each row, and passes over the row once for each of them.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kThreads)
    compute(const __grid_constant__ RowArguments arguments, u64* stamp) {
  await_inputs(stamp);
  const int row = blockIdx.x;
  float operands[most(1, Formula::kOperands)], reductions[most(1, Formula::kReductions)] = {};
#pragma unroll
  for (int i = 0; i < Formula::kReductions; ++i) {
    const auto join = [&](float a, float b) { return Formula::sums(i) ? a + b : maximum(a, b); };
    float total = Formula::sums(i) ? 0 : -kInfinity;
    for (int column = threadIdx.x; column < kWidth; column += kThreads) {
      Formula::load(arguments.operands, row, column, operands);
      total = join(total, Formula::evaluate(operands, reductions, i));
    }
    reductions[i] = block_reduce<kThreads>(total, join);
  }
  for (int column = blockIdx.y * kThreads + threadIdx.x; column < kWidth; column += gridDim.y * kThreads) {
    Formula::load(arguments.operands, row, column, operands);
    arguments.output[i64{row} * kWidth + column] = Formula::evaluate(operands, reductions);
  }
}
