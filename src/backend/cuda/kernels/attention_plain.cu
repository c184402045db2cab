// Attention in f32, for an f32 cache and for heads too wide for the tensor-core kernels' registers. A block takes one
// head of one row, its warps take the keys in turn, and its lanes take the columns.
#include "cache.cuh"

extern "C" __global__ void __launch_bounds__(kWarps * 32)
    attention_plain(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  constexpr int kOwnValues = ceil_div(kValueWidth, 32);
  const RowData& row = arguments.rows[blockIdx.x];
  const int head = blockIdx.y, warp = warp_index(), lane = lane_index();
  const i64 query_index = i64{blockIdx.x} * kHeads + head;
  const Head cache(arguments, row, head / kGroupHeads);
  await_inputs(stamp);

  const float* query = static_cast<const float*>(arguments.prepared_queries) + query_index * kPaddedKey;
  float top = kLowestScore, total = 0, sums[kOwnValues] = {};
  const auto attend = [&](const auto& entry) {
    float product = 0;
#pragma unroll
    for (int i = lane; i < kKeyWidth; i += 32) product = fmaf(query[i], widen(entry.key[i]), product);
    const float score = score_of(warp_reduce(product, Sum{})), new_top = fmaxf(top, score);
    const float decay = exp2f(top - new_top), weight = exp2f(score - new_top);
    top = new_top;
    total = fmaf(total, decay, weight);
#pragma unroll
    for (int i = 0; i < kOwnValues; ++i) {
      sums[i] = fmaf(sums[i], decay, weight * widen(entry.value[min(i * 32 + lane, kValueWidth - 1)]));
    }
  };
  for (int index = visible_begin(row.index) + warp; index < row.visible_end; index += kWarps) cache.read(index, attend);

  const float block_top = block_reduce<kWarps * 32>(top, Maximum{}), share = exp2f(top - block_top);
  const float factor =
      softmax_factor(arguments, head, block_top, block_reduce<kWarps * 32>(lane == 0 ? total * share : 0, Sum{}));
  add_warps<kWarps, kValueWidth>(
      sums, share, [&](int column, float sum) { arguments.output[query_index * kValueWidth + column] = sum * factor; });
}
