// Undoes the mixing of values, for the kernels that do not. A warp takes one head of one row.
#include "mixing.cuh"

extern "C" __global__ void attention_unmix(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const int head = blockIdx.y * kWarps + warp_index();
  float* held = held_head();
  await_inputs(stamp);
  if (head >= kHeads) return;
  float* output = arguments.output + (i64{blockIdx.x} * kHeads + head) * kValueWidth;
  for (int column = lane_index(); column < kValueWidth; column += 32) held[column] = output[column];
  unmix(held, output);
}
