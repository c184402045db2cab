// Attention for generated rows. A block takes one key head of one row, with up to 16 of its query heads as the mma's
// rows, so a key is read once. A long context is split among blocks, by its length alone, and the last to finish joins
// the parts in order. Within a block, warps take 16 keys at a time, each through its own kStages tiles.
//
// If kStores, the row is its run's only one: the block prepares its key and value too, and fetches the older ones while
// the kernel before still runs.
#include "flash.cuh"

constexpr int kThreads = kWarps * 32;
constexpr int kRound = kWarps * 16;  // keys
constexpr int kPrefetchedRounds = 4;
constexpr int kBlockHeads = least(16, kGroupHeads), kGroupBlocks = ceil_div(kGroupHeads, 16);

// The softmax of some keys, before it is divided by its total.
struct Partial {
  float top, total, sums[kValueWidth];
};

union WarpMemory {
  alignas(16) KeyTile<16> tiles[kStages];
  Partial partials[kBlockHeads];
};

struct BlockMemory {
  WarpMemory warps[kWarps];
  u16 queries[16][kPaddedKey + 8];
  KeyTile<1> fresh;  // the row's own key and value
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
  const CacheEntry entry = CachedHead(arguments, row, work.key_head)[row.index];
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

// Joins the warps' partials, and then the splits'.
__forceinline__ void finish(const AttentionArguments& arguments, const Work& work, const BlockMemory& memory) {
  const i64 first = work.row * kHeads + work.first_head;
  Partial* partials = reinterpret_cast<Partial*>(arguments.partials) + first * gridDim.y;
  const auto write = [&](int i, const Joined& all) {
    arguments.output[first * kValueWidth + i] =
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
  if (work.splits == 1) return;

  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    u32* arrivals = reinterpret_cast<u32*>(arguments.arrivals) + work.row * gridDim.x + blockIdx.x;
    last = atomicInc(arrivals, work.splits - 1) == work.splits - 1;
    __threadfence();
  }
  if (!__syncthreads_or(last)) return;
  for (int i = threadIdx.x; i < work.heads * kValueWidth; i += kThreads) {
    const Partial* splits = partials + i / kValueWidth * gridDim.y;
    write(i, join<kMostSplits>(work.splits, i % kValueWidth, [&](int split) -> auto& { return splits[split]; }));
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kPaddedKey + kPaddedValue <= 256 ? 2 : 1)
    attention_generated(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const RowData& row = arguments.rows[blockIdx.z];
  const int warp = warp_index(), lane = lane_index(), index = row.index;
  const int begin = visible_begin(index), end = row.visible_end, base = begin / 16 * 16;
  const int span = max(end - base <= kLongestUnsplit ? kLongestUnsplit : kLeastSpan,
                       round_up(ceil_div(end - base, kMostSplits), kRound));
  const int split_begin = base + blockIdx.y * span, split_end = min(end, split_begin + span);
  if (split_begin >= end) return;
  const int key_head = blockIdx.x / kGroupBlocks, skipped = blockIdx.x % kGroupBlocks * 16;
  const Work work = {blockIdx.z, key_head, key_head * kGroupHeads + skipped, min(kBlockHeads, kGroupHeads - skipped),
                     ceil_div(end - base, span)};
  const Head cache(arguments, row, key_head);
  BlockMemory& memory = *reinterpret_cast<BlockMemory*>(shared_bytes);
  WarpMemory& own = memory.warps[warp];

  // Codes pass through registers, so only a prefetch can start them early.
  const auto prefetch = [&](int first) {
#if CODE_BITS
    if (first < split_end) cache.prefetch(first);
#endif
  };
  const auto fetch = [&](int stage, int first) {
    prefetch(first + kPrefetchedRounds * kRound);
    if (first < split_end) fetch_keys<32>(own.tiles[stage], cache, first, begin, kStores ? index : end);
    commit_copies();
  };
  const auto fill = [&] {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) fetch(stage, split_begin + warp * 16 + stage * kRound);
  };
  for (int round = 0; round < kPrefetchedRounds; ++round) prefetch(split_begin + warp * 16 + round * kRound);
  if (kStores) fill();
  prepare(arguments, work, kStores && split_end == end, memory, stamp);
  if (!kStores) fill();

  Flash flash = {.begin = {begin, begin}, .end = {end, end}};
#pragma unroll
  for (int i = 0; i < kPaddedKey / 16; ++i)
    flash.queries[i] = load_matrices<false>(&memory.queries[lane % 16][i * 16 + lane / 16 * 8]);
#pragma unroll 1
  for (int first = split_begin + warp * 16, stage = 0; first < split_end;
       first += kRound, stage = (stage + 1) % kStages) {
    KeyTile<16>& tile = own.tiles[stage];
    await_copies<kStages - 1>();
    __syncwarp();
    if (kStores && index < first + 16) {
      if (lane * 8 < kPaddedKey)
        reinterpret_cast<uint4*>(tile.keys[index - first])[lane] = reinterpret_cast<uint4*>(memory.fresh.keys)[lane];
      if (lane * 8 < kPaddedValue)
        reinterpret_cast<uint4*>(tile.values[index - first])[lane] =
            reinterpret_cast<uint4*>(memory.fresh.values)[lane];
      __syncwarp();
    }
    flash.attend(tile, first);
    __syncwarp();
    fetch(stage, first + kStages * kRound);
  }

#pragma unroll
  for (int half = 0; half < ceil_div(kBlockHeads, 8); ++half) {
    const float total = warp_reduce<4>(flash.total[half], Sum{});
    if (half * 8 + lane / 4 >= work.heads) continue;
    Partial& partial = own.partials[half * 8 + lane / 4];
    if (lane % 4 == 0) partial.top = flash.top[half], partial.total = total;
    flash.each_sum(half, [&](int column, float sum) { partial.sums[column] = sum; });
  }
  __syncthreads();
  finish(arguments, work, memory);
}
