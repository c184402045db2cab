// Attention for prompt rows. A block takes one head of a QueryTile, 16 rows a warp, and shares each tile of keys among
// them while it fetches the next.
#if HOPPER
#include "flash_hopper.cuh"
using Tile = SwizzledKeyTile;
#else
#include "flash.cuh"
using Tile = KeyTile<kTileKeys>;
#endif

static_assert(Tile::kKeys == kTileKeys);
constexpr int kThreads = kPromptTileRows / 16 * 32;

extern "C" __global__ void __launch_bounds__(kThreads)
    attention_prompt(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const QueryTile tile = arguments.tiles[gridDim.y - 1 - blockIdx.y];  // the longest first
  const int head = blockIdx.x, own_row = warp_index() * 16 + lane_index() / 4;
  const CachedHead cache(arguments, arguments.rows[tile.first_row], head / kGroupHeads);
  const int begin = visible_begin(arguments.rows[tile.first_row].index), end = tile.visible_end;
  await_inputs(stamp);

  Tile* stages = Tile::in_shared_memory();
  int first = begin / kTileKeys * kTileKeys;
  fetch_keys<kThreads>(stages[0], cache, first, begin, end);
  commit_copies();

  Flash flash;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const i64 row = tile.first_row + min(own_row + half * 8, tile.rows - 1);
    flash.begin[half] = visible_begin(arguments.rows[row].index);
    flash.end[half] = arguments.rows[row].visible_end;
    const u32* query = static_cast<const u32*>(arguments.prepared_queries) + (row * kHeads + head) * (kPaddedKey / 2);
#pragma unroll
    for (int i = 0; i < kPaddedKey / 8; ++i)
      flash.queries[i / 2].pairs[i % 2 * 2 + half] = query[i * 4 + lane_index() % 4];
  }
  Tile::hold(flash.queries);
  const int warp_begin = __reduce_min_sync(kAllLanes, flash.begin[0]);
  const int warp_end = __reduce_max_sync(kAllLanes, max(flash.end[0], flash.end[1]));

  for (int stage = 0; first < end; first += kTileKeys, stage ^= 1) {
    await_copies<0>();
    Tile::publish();
    __syncthreads();
    if (first + kTileKeys < end) fetch_keys<kThreads>(stages[stage ^ 1], cache, first + kTileKeys, begin, end);
    commit_copies();
    if (!Tile::kWarpsAreFree || (first < warp_end && first + kTileKeys > warp_begin))
      flash.attend(stages[stage], first);
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float factor = softmax_factor(arguments, head, flash.top[half], warp_reduce<4>(flash.total[half], Sum{}));
    float* output = arguments.output + (i64{tile.first_row + own_row + half * 8} * kHeads + head) * kValueWidth;
    if (own_row + half * 8 < tile.rows)
      flash.each_sum(half, [&](int column, float sum) { output[column] = sum * factor; });
  }
}
