// A linear's input as f16, once for all the blocks that multiply it. A block takes a slot, and they lie in groups of
// kRows: in the layout of linear_streaming.cu or, for kPromptTileRows, of linear_hopper.cu.
#include "narrowing.cuh"
#include "routing.cuh"

extern "C" __global__ void __launch_bounds__(kLinearThreads)
    narrow(const __grid_constant__ LinearArguments arguments, u64* stamp) {
  const RowNarrower narrower(arguments.norm);
  await_inputs(stamp);
  const int position = position_of(arguments.routing, blockIdx.x), row = position % kRows;
  const float* x = arguments.x + i64{blockIdx.x / (kSharedInput ? kChoices : 1)} * kInputs;
  u16* group = arguments.narrowed + i64{position / kRows} * kRows * kParts * kPaddedInputs;
  float factor;
  if constexpr (kRows == kPromptTileRows) {
    // [block][row][64 columns], in wgmma's 128-byte swizzle.
    factor = narrower.narrow(x, [&](int column, int, const u32(&pairs)[2]) {
      const int offset =
          (column / kBlockColumns * kRows + row) * kBlockColumns + (column % kBlockColumns ^ row % 8 * 8);
      *reinterpret_cast<uint2*>(group + offset) = {pairs[0], pairs[1]};
    });
  } else {
    factor = narrow_for_streaming<kRows>(narrower, x, group, row);
  }
  if (threadIdx.x == 0) arguments.factors[position] = factor;
}
