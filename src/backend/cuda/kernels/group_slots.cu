// Sorts a pass's slots by expert, as routing.cuh describes, so the host never learns a route. It is one block.
// The order within an expert varies from run to run, and changes no bits.
#include "routing.cuh"

extern "C" __global__ void __launch_bounds__(kThreads)
    group_slots(const __grid_constant__ GroupArguments arguments, u64* stamp) {
  __shared__ __align__(16) int counts[round_up(kExperts, 8)];  // padded, since it is read in wide loads
  __shared__ int first_groups[kExperts + 1];
  const Routing& routing = arguments.routing;
  for (int expert = threadIdx.x; expert < kExperts; expert += kThreads) counts[expert] = 0;
  await_inputs(stamp);
  __syncthreads();
#pragma unroll 4
  for (int slot = threadIdx.x; slot < arguments.slots; slot += kThreads) {
    routing.positions[slot] = atomicAdd(&counts[expert_of(routing, slot)], 1);
  }
  __syncthreads();

  for (int expert = threadIdx.x; expert <= kExperts; expert += kThreads) {
    int group = 0;
#pragma unroll 8
    for (int earlier = 0; earlier < expert; ++earlier) group += ceil_div(counts[earlier], kRows);
    first_groups[expert] = group;
    for (int left = expert < kExperts ? counts[expert] : 0; left > 0; left -= kRows) {
      routing.groups[group++] = {.expert = expert, .slots = min(left, kRows)};
    }
  }
  __syncthreads();

  for (int group = first_groups[kExperts] + threadIdx.x; group < arguments.groups; group += kThreads)
    routing.groups[group] = {};
#pragma unroll 4
  for (int slot = threadIdx.x; slot < arguments.slots; slot += kThreads) {
    const int position = routing.positions[slot] + first_groups[expert_of(routing, slot)] * kRows;
    routing.positions[slot] = position;
    routing.slots[position] = slot;
  }
}
