// Brings a pass's description from host memory. As a kernel, it spares each token a hand-over to the copy engine.
#include "common.cuh"

extern "C" __global__ void copy(const __grid_constant__ CopyArguments arguments, u64* stamp) {
  await_inputs(stamp);
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < arguments.count) static_cast<uint4*>(arguments.to)[i] = static_cast<const uint4*>(arguments.from)[i];
}
