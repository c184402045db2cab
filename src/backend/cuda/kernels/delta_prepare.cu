// Makes what chunks.cuh needs of each chunk of prompt rows, in f32. A block takes one key head, with a thread for each
// pair of rows, and then a warp for each of its value heads.
#include "chunks.cuh"

constexpr int kThreads = kChunkRows * kChunkRows, kWarps = kThreads / 32;

struct alignas(16) ChunkMemory {
  float queries[kChunkRows][kPaddedKey + 4], keys[kChunkRows][kPaddedKey + 4];
  float query_keys[kChunkRows][kChunkRows], key_keys[kChunkRows][kChunkRows];
};

inline void multiply_rows(ChunkMemory& memory) {
  const int i = threadIdx.x / kChunkRows, j = threadIdx.x % kChunkRows;
  float2 sums = {0, 0};
  const auto add = [](float sum, const float& left, float4 b) {
    const float4 a = reinterpret_cast<const float4&>(left);
    return fmaf(a.x, b.x, fmaf(a.y, b.y, fmaf(a.z, b.z, fmaf(a.w, b.w, sum))));
  };
  if (j <= i) {
#pragma unroll 8
    for (int column = 0; column < kPaddedKey; column += 4) {
      const float4 key = reinterpret_cast<const float4&>(memory.keys[j][column]);
      sums = {add(sums.x, memory.queries[i][column], key), add(sums.y, memory.keys[i][column], key)};
    }
  }
  memory.query_keys[i][j] = sums.x;
  memory.key_keys[i][j] = sums.y;
}

// Lane j has row j's gates, and makes column j; lane kChunkRows makes the decays from the start. T's decays factor out,
// so it is solved without them.
inline void solve(const ChunkMemory& memory, float own_decay, float own_strength, ValueChunk& chunk) {
  const int lane = lane_index(), j = lane % kChunkRows;
  float column[kChunkRows], decay = lane == kChunkRows ? 1 : 0;
#pragma unroll
  for (int i = 0; i < kChunkRows; ++i) {
    float rest = i == j ? 1 : 0;
#pragma unroll
    for (int before = 0; before < i; ++before) rest = fmaf(-memory.key_keys[i][before], column[before], rest);
    column[i] = rest * __shfl_sync(kAllLanes, own_strength, i);
    decay *= __shfl_sync(kAllLanes, own_decay, i);
    if (lane == i) decay = 1;
    const float t = column[i] * decay, m = memory.query_keys[i][j] * decay;
    const float other = exchange(lane % 2 == 0 ? m : t, 1);
    if (lane < kChunkRows)
      (lane % 2 == 0 ? chunk.t : chunk.m).set(i, j / 2 * 2, {lane % 2 == 0 ? t : other, lane % 2 == 0 ? other : m});
    if (lane == kChunkRows) chunk.from_start[i] = decay;
  }
  if (lane < kChunkRows) chunk.to_end[j] = decay;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    delta_prepare(const __grid_constant__ ChunkArguments arguments, u64* stamp) {
  __shared__ ChunkMemory memory;
  const RecurrenceArguments& rule = arguments.rule;
  const RunData& run = rule.runs[blockIdx.z];
  const int key_head = blockIdx.y, warp = warp_index();
  await_inputs(stamp);

  for (int index = blockIdx.x; index * kChunkRows < run.rows; index += gridDim.x) {
    const int first_row = run.first_row + index * kChunkRows, rows = run.rows - index * kChunkRows;
    const i64 chunk = first_chunk(run, blockIdx.z) + index;
    QueryAndKey own[kChunkRows / kWarps] = {};
#pragma unroll
    for (int i = 0; i < kChunkRows; i += kWarps) {
      if (i + warp < rows) own[i / kWarps].load(rule, first_row + i + warp, key_head);
    }
#pragma unroll
    for (int i = 0; i < kChunkRows; i += kWarps)
      own[i / kWarps].store_normalized(memory.queries[i + warp], memory.keys[i + warp]);
    __syncthreads();

    KeyChunk& keys = static_cast<KeyChunk*>(arguments.key_chunks)[chunk * kKeyHeads + key_head];
    for (int at = 2 * threadIdx.x; at < kChunkRows * kPaddedKey; at += 2 * kThreads) {
      const int row = at / kPaddedKey, column = at % kPaddedKey;
      keys.queries.set(row, column, {memory.queries[row][column], memory.queries[row][column + 1]});
      keys.keys.set(row, column, {memory.keys[row][column], memory.keys[row][column + 1]});
    }
    multiply_rows(memory);
    __syncthreads();

    for (int member = warp; member < kGroupHeads; member += kWarps) {
      const int head = kTiled ? member * kKeyHeads + key_head : key_head * kGroupHeads + member;
      const bool exists = lane_index() < min(rows, kChunkRows);
      Gates gates;
      gates.load(rule, first_row + (exists ? lane_index() : 0), head);
      solve(memory, exists ? gates.decay(rule.weights[head], rule.bias[head]) : 1, exists ? gates.strength() : 0,
            static_cast<ValueChunk*>(arguments.value_chunks)[chunk * kValueHeads + head]);
    }
  }
}
