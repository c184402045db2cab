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

template <typename Cache>
__forceinline__ void start_sweep(const Cache& cache, int begin, int end) {
  fetch_keys<kThreads>(Tile::in_shared_memory()[0], cache, begin / kTileKeys * kTileKeys, begin, end);
  commit_copies();
}

// Attends to the keys from `begin` to `end`, of which each query sees its own part.
template <typename Cache>
__forceinline__ void finish_sweep(Flash& flash, const Cache& cache, int begin, int end) {
  Tile* stages = Tile::in_shared_memory();
  const int warp_begin = __reduce_min_sync(kAllLanes, flash.begin[0]);
  const int warp_end = __reduce_max_sync(kAllLanes, max(flash.end[0], flash.end[1]));
  for (int stage = 0, first = begin / kTileKeys * kTileKeys; first < end; first += kTileKeys, stage ^= 1) {
    await_copies<0>();
    Tile::publish();
    __syncthreads();
    if (first + kTileKeys < end) fetch_keys<kThreads>(stages[stage ^ 1], cache, first + kTileKeys, begin, end);
    commit_copies();
    if (!Tile::kWarpsAreFree || (first < warp_end && first + kTileKeys > warp_begin))
      flash.attend(stages[stage], first);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    attention_prompt(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const QueryTile tile = arguments.tiles[gridDim.y - 1 - blockIdx.y];  // the longest first
  const int head = blockIdx.x, own_row = warp_index() * 16 + lane_index() / 4;
  const int first_index = arguments.rows[tile.first_row].index;
  const Head whole(arguments, arguments.rows[tile.first_row], head / kGroupHeads);
#if TIERED  // rows change tier at different keys, so each tier has a sweep, the recent one first
  const CachedHead& cache = whole.recent;
  const auto begin_of = [](int index) { return recent_begin(index); };
#else
  const Head& cache = whole;
  const auto begin_of = [](int index) { return visible_begin(index); };
#endif
  await_inputs(stamp);
  start_sweep(cache, begin_of(first_index), tile.visible_end);

  Flash flash;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const i64 row = tile.first_row + min(own_row + half * 8, tile.rows - 1);
    flash.begin[half] = begin_of(arguments.rows[row].index);
    flash.end[half] = arguments.rows[row].visible_end;
    const u32* query = static_cast<const u32*>(arguments.prepared_queries) + (row * kHeads + head) * (kPaddedKey / 2);
#pragma unroll
    for (int i = 0; i < kPaddedKey / 8; ++i)
      flash.queries[i / 2].pairs[i % 2 * 2 + half] = query[i * 4 + lane_index() % 4];
  }
  Tile::hold(flash.queries);
  finish_sweep(flash, cache, begin_of(first_index), tile.visible_end);

#if TIERED
  const int begin = visible_begin(first_index), end = recent_begin(first_index + tile.rows - 1);
  if (begin < end) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      flash.end[half] = flash.begin[half];
      flash.begin[half] = visible_begin(first_index + min(own_row + half * 8, tile.rows - 1));
    }
    __syncthreads();
    start_sweep(whole, begin, end);
    finish_sweep(flash, whole, begin, end);
  }
#endif

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float factor = softmax_factor(arguments, head, flash.top[half], warp_reduce<4>(flash.total[half], Sum{}));
    float* output = arguments.output + (i64{tile.first_row + own_row + half * 8} * kHeads + head) * kValueWidth;
    if (own_row + half * 8 < tile.rows)
      flash.each_sum(half, [&](int column, float sum) { output[column] = sum * factor; });
  }
}
