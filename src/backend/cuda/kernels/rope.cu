// A rotation that no attention took in. A block takes a row, and its warps take the heads in turn.
#include "heads.cuh"

extern "C" __global__ void rope(const __grid_constant__ RopeArguments arguments, u64* stamp) {
  const HeadPreparer<kHeadWidth, NoNorm, Rotation> preparer(arguments.vectors, arguments.rows[blockIdx.x]);
  await_inputs(stamp);
  for (int head = warp_index(); head < kHeads; head += blockDim.x / 32) {
    const i64 first = (i64{blockIdx.x} * kHeads + head) * kHeadWidth;
    preparer.prepare<kHeadWidth>(arguments.x + first,
                                 [&](int column, float value) { arguments.output[first + column] = value; });
  }
}
