// A block copies one kept row.
#include "common.cuh"

extern "C" __global__ void select_rows(const __grid_constant__ SelectArguments arguments, u64* stamp) {
  const float* x = arguments.x + i64{arguments.rows[blockIdx.x]} * kWidth;
  await_inputs(stamp);
  for (int i = threadIdx.x; i < kWidth; i += blockDim.x) arguments.output[i64{blockIdx.x} * kWidth + i] = x[i];
}
