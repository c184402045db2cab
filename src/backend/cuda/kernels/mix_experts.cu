// Adds up the outputs of a row's experts, in the route's order, and applies the epilogue.
#include "common.cuh"

extern "C" __global__ void mix_experts(const __grid_constant__ MixArguments arguments, u64* stamp) {
  const i64 row = blockIdx.x;
  const int column = blockIdx.y * blockDim.x + threadIdx.x;
  await_inputs(stamp);
  if (column >= kWidth) return;
  float sum = 0, operands[most(1, Epilogue::kOperands)];
  Epilogue::load(arguments.operands, row, column, operands);
#pragma unroll
  for (int choice = 0; choice < kChoices; ++choice) {
    sum = fmaf(arguments.route[(2 * row + 1) * kChoices + choice],
               arguments.outputs[(row * kChoices + choice) * kWidth + column], sum);
  }
  arguments.output[row * kWidth + column] = Epilogue::evaluate(operands, &sum);
}
