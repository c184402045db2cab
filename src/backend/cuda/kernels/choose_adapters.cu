// A block gives each row of one run its adapters, as a route.
#include "common.cuh"

extern "C" __global__ void choose_adapters(const __grid_constant__ RecurrenceArguments arguments, u64* stamp) {
  await_inputs(stamp);
  const RunData& run = arguments.runs[blockIdx.x];
  for (int i = threadIdx.x; i < run.rows * 2 * kChoices; i += blockDim.x) {
    const int column = i % (2 * kChoices);
    arguments.output[i64{run.first_row} * 2 * kChoices + i] =
        column < kChoices ? run.adapters[column] : run.adapter_scales[column - kChoices];
  }
}
