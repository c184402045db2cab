// Attention for generated rows. A block takes one key head of one row, with up to 16 of its query heads as the mma's
// rows, so a key is read once. A long context is split among blocks, by its length alone, and the last to finish joins
// the parts in order. Within a block, warps take 16 keys at a time, each through its own kStages tiles.
//
// If kStores, the row is its run's only one, and the block prepares its key and value too. Older ones are fetched while
// the kernel before still runs.
#include "flash.cuh"
#include "mixing.cuh"
#include "sweep.cuh"

#if CODE_BITS
using Tile = CodedTile;
#else
using Tile = KeyTile<16>;
#endif

constexpr int kThreads = kWarps * 32;
constexpr int kBlockHeads = least(16, kGroupHeads), kGroupBlocks = ceil_div(kGroupHeads, 16);
constexpr int kHalves = ceil_div(kBlockHeads, 8);

// The softmax of some keys, before it is divided by its total.
struct Partial {
  float top, total, sums[kValueWidth];
};

union WarpMemory {
  alignas(16) Tile tiles[kStages];
#if TIERED
  KeyTile<16> recent[least(2, most(1, sizeof(tiles) / sizeof(KeyTile<16>)))];
#endif
  Partial partials[kBlockHeads];
};

struct BlockMemory {
  WarpMemory warps[kWarps];
  u16 queries[16][kPaddedKey + 8];
  KeyTile<1> fresh;                                     // the row's own key and value
  float mixed[kMixes ? kBlockHeads * kValueWidth : 1];  // outputs
};
static_assert(sizeof(BlockMemory) <= kSharedBytes);

struct Joined {
  float top, total, sum;
};

// One column of `count` partials.
template <int kMost, typename Find>
inline Joined join(int count, int column, Find find) {
  Joined parts[kMost], all = {kLowestScore, 0, 0};
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    parts[i] = i < count ? Joined{find(i).top, find(i).total, find(i).sums[column]} : Joined{kLowestScore, 0, 0};
  }
#pragma unroll
  for (int i = 0; i < kMost; ++i) all.top = fmaxf(all.top, parts[i].top);
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    const float share = fast_exp2(parts[i].top - all.top);
    all.total = fmaf(parts[i].total, share, all.total);
    all.sum = fmaf(parts[i].sum, share, all.sum);
  }
  return all;
}

struct Work {
  i64 row;
  int key_head, first_head, heads;
  int splits;
};

// Waits for the inputs, then fills the block's queries and `fresh`. The last two warps take the key and the value.
__forceinline__ void prepare(const AttentionArguments& arguments, const Work& work, bool has_own_key,
                             BlockMemory& memory, u64* stamp) {
  const RowData& row = arguments.rows[work.row];
  const int warp = warp_index();
  const bool takes_key = has_own_key && warp == kWarps - 1, takes_value = has_own_key && warp == most(0, kWarps - 2);
  QueryPreparer queries(arguments.query, row);
  KeyPreparer keys(arguments.key, row);
  queries.choose_head(work.first_head + min(warp, work.heads - 1));
  if constexpr (kStores) keys.choose_head(work.key_head);
  const CacheEntry entry = kStores ? CachedHead(arguments, row, work.key_head)[row.index] : CacheEntry{};
  for (int i = threadIdx.x; i < (16 - work.heads) * (kPaddedKey + 8) / 2; i += kThreads) {
    reinterpret_cast<u32*>(memory.queries[work.heads])[i] = 0;
  }
  await_inputs(stamp);

  const auto store_in = [](u16* fresh, u16* cached) {
    return [=](int column, float value) {
      assign(fresh[column], value);
      if (blockIdx.x % kGroupBlocks == 0) assign(cached[column], value);
    };
  };
  const i64 key_index = work.row * kKeyHeads + work.key_head;
  if (takes_key)
    keys.prepare<kPaddedKey>(arguments.keys + key_index * kKeyWidth, store_in(memory.fresh.keys[0], entry.key));
  if (takes_value) {
    ValuePreparer({}, row).prepare<kPaddedValue>(arguments.values + key_index * kValueWidth,
                                                 store_in(memory.fresh.values[0], entry.value));
  }
  for (int head = warp; head < work.heads; head += kWarps) {
    if (kBlockHeads > kWarps && head != warp) queries.choose_head(work.first_head + head);
    queries.prepare<kPaddedKey>(arguments.queries + (work.row * kHeads + work.first_head + head) * kKeyWidth,
                                [&](int column, float value) { assign(memory.queries[head][column], value); });
  }
  __syncthreads();
}

// Joins the warps' partials, and then the splits'. Returns whether this block has the outputs.
__forceinline__ bool finish(const AttentionArguments& arguments, const Work& work, BlockMemory& memory) {
  const i64 first = work.row * kHeads + work.first_head;
  Partial* partials = reinterpret_cast<Partial*>(arguments.partials) + first * gridDim.y;
  const auto write = [&](int i, const Joined& all) {
    (kMixes ? memory.mixed : arguments.output + first * kValueWidth)[i] =
        all.sum * softmax_factor(arguments, work.first_head + i / kValueWidth, all.top, all.total);
  };
#pragma unroll 2
  for (int i = threadIdx.x; i < work.heads * kValueWidth; i += kThreads) {
    const int head = i / kValueWidth, column = i % kValueWidth;
    const Joined all =
        join<kWarps>(kWarps, column, [&](int warp) -> auto& { return memory.warps[warp].partials[head]; });
    if (work.splits == 1) {
      write(i, all);
    } else {
      Partial& partial = partials[head * gridDim.y + blockIdx.y];
      partial.sums[column] = all.sum;
      if (column == 0) partial.top = all.top, partial.total = all.total;
    }
  }
  if (work.splits == 1) return true;

  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    u32* arrivals = reinterpret_cast<u32*>(arguments.arrivals) + work.row * gridDim.x + blockIdx.x;
    last = atomicInc(arrivals, work.splits - 1) == work.splits - 1;
    __threadfence();
  }
  if (!__syncthreads_or(last)) return false;
  for (int i = threadIdx.x; i < work.heads * kValueWidth; i += kThreads) {
    const Partial* splits = partials + i / kValueWidth * gridDim.y;
    write(i, join<kMostSplits>(work.splits, i % kValueWidth, [&](int split) -> auto& { return splits[split]; }));
  }
  return true;
}

extern "C" __global__ void __launch_bounds__(kThreads,
                                             kPaddedKey + kPaddedValue <= 256 && kSharedBytes < 114 << 10 ? 2 : 1)
    attention_generated(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const RowData& row = arguments.rows[blockIdx.z];
  const int warp = warp_index(), lane = lane_index(), index = row.index;
  const int begin = visible_begin(index), end = row.visible_end, base = begin / 16 * 16;
  const int span = max(end - base <= kLongestUnsplit ? kLongestUnsplit : kLeastSpan,
                       round_up(ceil_div(end - base, kMostSplits), 16));
  const int split_begin = base + blockIdx.y * span, split_end = min(end, split_begin + span);
  if (split_begin >= end) return;
  const int key_head = blockIdx.x / kGroupBlocks, skipped = blockIdx.x % kGroupBlocks * 16;
  const Work work = {blockIdx.z, key_head, key_head * kGroupHeads + skipped, min(kBlockHeads, kGroupHeads - skipped),
                     ceil_div(end - base, span)};
  const Head cache(arguments, row, key_head);
  BlockMemory& memory = *reinterpret_cast<BlockMemory*>(shared_bytes);
  WarpMemory& own = memory.warps[warp];

#if TIERED
  const int old_end = cache.recent_from;
#else
  const int old_end = end;
#endif
  Sweep sweep(own.tiles, cache, split_begin, min(split_end, old_end), begin, kStores ? index : old_end);
  // The kernel before stores no key older than the run's first, which is at most blockIdx.z rows back.
  sweep.fill(kStores ? kAllKeys : index - static_cast<int>(blockIdx.z));
  prepare(arguments, work, kStores && split_end == end, memory, stamp);
  if (!kStores) sweep.fill();

  Flash flash = {.begin = {begin, begin}, .end = {old_end, old_end}};
#pragma unroll
  for (int i = 0; i < kPaddedKey / 16; ++i)
    flash.queries[i] = load_matrices<false>(&memory.queries[lane % 16][i * 16 + lane / 16 * 8]);
  sweep.run([&](Tile& tile, int first) {
#if CODE_BITS
    tile.hide(first, begin, old_end);
#else
    if (kStores && index < first + 16) insert_key(tile, index - first, memory.fresh);
#endif
    flash.attend<kHalves>(tile, first);
  });
#if TIERED
  Sweep recent(own.recent, cache.recent, max(split_begin, old_end / 16 * 16), split_end, old_end, end);
  recent.fill();
  flash.begin[0] = flash.begin[1] = old_end;
  flash.end[0] = flash.end[1] = end;
  recent.run([&](const KeyTile<16>& tile, int first) { flash.attend<kHalves>(tile, first); });
#endif

#pragma unroll
  for (int half = 0; half < kHalves; ++half) {
    const float total = warp_reduce<4>(flash.total[half], Sum{});
    if (half * 8 + lane / 4 >= work.heads) continue;
    Partial& partial = own.partials[half * 8 + lane / 4];
    if (lane % 4 == 0) partial.top = flash.top[half], partial.total = total;
    flash.each_sum(half, [&](int column, float sum) { partial.sums[column] = sum; });
  }
  __syncthreads();
  if (!finish(arguments, work, memory) || !kMixes) return;
  __syncthreads();
  for (int head = warp; head < work.heads; head += kWarps)
    unmix(memory.mixed + head * kValueWidth,
          arguments.output + (work.row * kHeads + work.first_head + head) * kValueWidth);
}
