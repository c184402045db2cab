// Picks columns from the inputs, which read(operands, row, column) takes as one row.
#include "common.cuh"

extern "C" __global__ void gather(const __grid_constant__ GatherArguments arguments, u64* stamp) {
  const int column = blockIdx.y * blockDim.x + threadIdx.x, source = arguments.columns[min(column, kWidth - 1)];
  await_inputs(stamp);
  if (column < kWidth)
    arguments.output[i64{blockIdx.x} * kWidth + column] = read(arguments.operands, blockIdx.x, source);
}
