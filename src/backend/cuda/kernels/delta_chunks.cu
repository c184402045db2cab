// Carries a state through a run's chunks, as chunks.cuh describes, on tensor cores. Everything is transposed: a warp
// holds 16 columns of a head's state as the rows of its sums, and sums are laid out as the next product's left operand.
// A block's warps share the chunks, which arrive through kStages stages.
#include "chunks.cuh"

struct Stage {
  KeyChunk key;
  ValueChunk value;
};

// 16 x 16 sums: the warp's columns, by a chunk's rows or by 16 columns of a key.
struct Square {
  float at[2][4];

  // Calls visit(the lane's sum, its row, its column).
  template <typename Visit>
  void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      visit(at[i / 4][i % 4], lane_index() / 4 + i % 4 / 2 * 8, i / 4 * 8 + lane_index() % 4 * 2 + i % 2);
  }
};

struct Operand {
  Fragment parts[2];

  explicit Operand(const Square& square) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const SplitPair pair(square.at[i / 2][i % 2 * 2], square.at[i / 2][i % 2 * 2 + 1]);
      parts[0].pairs[i] = pair.high, parts[1].pairs[i] = pair.low;
    }
  }
};

// Adds `left` times 16 columns of `right`, or times their transpose.
template <bool kTransposed, int kColumns>
__forceinline__ void add_product(Square& sums, const Operand& left, const SplitMatrix<kColumns>& right, int first = 0) {
  const int lane = lane_index(), near = lane / 8 % 2 * 8, far = lane / 16 * 8;
  const int row = lane % 8 + (kTransposed ? far : near), column = first + (kTransposed ? near : far);
  const Fragment parts[] = {load_matrices<!kTransposed>(&right.parts[0][row][column]),
                            load_matrices<!kTransposed>(&right.parts[1][row][column])};
#pragma unroll
  for (int term = 0; term < 3; ++term) {  // high * high, low * high, high * low
    const u32(&b)[4] = parts[term / 2].pairs;
    bf16_mma(sums.at[0], left.parts[term % 2], b[0], b[1]);
    bf16_mma(sums.at[1], left.parts[term % 2], b[2], b[3]);
  }
}

using State = Square[kPaddedKey / 16];

// Takes the chunk's values, and returns its outputs.
__forceinline__ Square learn(State& state, const Stage& stage, Square values) {
  const auto& [t, m, from_start, to_end] = stage.value;
  Square recalled = {}, outputs = {}, updates = {};
#pragma unroll
  for (int i = 0; i < kPaddedKey / 16; ++i) {
    const Operand part(state[i]);
    add_product<true>(recalled, part, stage.key.keys, i * 16);
    add_product<true>(outputs, part, stage.key.queries, i * 16);
  }
  const auto decay = [](Square& square, const float* decays) {
    square.each([&](float& sum, int, int row) { sum *= decays[row]; });
  };
  decay(recalled, from_start);
  decay(outputs, from_start);
#pragma unroll
  for (int i = 0; i < 8; ++i) values.at[i / 4][i % 4] -= recalled.at[i / 4][i % 4];
  add_product<true>(updates, Operand(values), t);
  add_product<true>(outputs, Operand(updates), m);

  decay(updates, to_end);
  const Operand left(updates);
  const float whole = from_start[kChunkRows - 1];
#pragma unroll
  for (int i = 0; i < kPaddedKey / 16; ++i) {
    state[i].each([&](float& sum, int, int) { sum *= whole; });
    add_product<false>(state[i], left, stage.key.keys, i * 16);
  }
  return outputs;
}

template <typename Chunk>
inline void fetch(Chunk& to, const void* chunks, i64 index) {
  const u8* from = static_cast<const u8*>(chunks) + index * sizeof(Chunk);
#pragma unroll
  for (int first = 0; first < sizeof(Chunk); first += kThreads * 16) {
    const int at = first + threadIdx.x % kThreads * 16;
    if (at < sizeof(Chunk)) copy_async(reinterpret_cast<u8*>(&to) + at, from + at);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    delta_chunks(const __grid_constant__ ChunkArguments arguments, u64* stamp) {
  const RecurrenceArguments& rule = arguments.rule;
  const RunData run = rule.runs[blockIdx.z];
  const int head = blockIdx.y, first_column = (blockIdx.x * (kThreads / 32) + warp_index()) * 16;
  const int chunks = ceil_div(run.rows, kChunkRows);
  const auto exists = [&](int column) {
    return kValueWidth % (kThreads / 2) == 0 || first_column + column < kValueWidth;
  };
  State state;
  const auto each_cell = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kPaddedKey / 16; ++i) {
      state[i].each([&](float& cell, int column, int key) {
        visit(cell, state_of(rule, run, head, first_column + column)[i * 16 + key], exists(column));
      });
    }
  };
  each_cell([&](float& cell, const float& stored, bool is_there) { cell = is_there && !run.fresh ? stored : 0; });
  await_inputs(stamp);

  Stage* stages = reinterpret_cast<Stage*>(shared_bytes);
  const auto start = [&](int index) {
    if (index < chunks) {
      const i64 chunk = first_chunk(run, blockIdx.z) + index;
      fetch(stages[index % kStages].key, arguments.key_chunks, chunk * kKeyHeads + key_head_of(head));
      fetch(stages[index % kStages].value, arguments.value_chunks, chunk * kValueHeads + head);
    }
    commit_copies();
  };
  const float* values =
      rule.inputs[0] + i64{run.first_row} * kInputWidth + kValuesAt + head * kValueWidth + first_column;
  float* outputs = rule.output + i64{run.first_row} * kOutputWidth + head * kValueWidth + first_column;
  Square next;
  const auto load_values = [&](int rows) {
    next.each([&](float& value, int column, int row) {
      value = exists(column) && row < rows ? values[row * kInputWidth + column] : 0;
    });
    values += kChunkRows * kInputWidth;
  };
  for (int index = 0; index < kStages - 1; ++index) start(index);
  load_values(run.rows);

#pragma unroll 1
  for (int index = 0; index < chunks; ++index, outputs += kChunkRows * kOutputWidth) {
    const int rows = run.rows - index * kChunkRows;
    await_copies<kStages - 2>();
    __syncthreads();
    start(index + kStages - 1);
    const Square own = next;
    load_values(rows - kChunkRows);
    learn(state, stages[index % kStages], own).each([&](float output, int column, int row) {
      if (exists(column) && row < rows) outputs[row * kOutputWidth + column] = output;
    });
  }
  each_cell([](float cell, float& stored, bool is_there) {
    if (is_there) stored = cell;
  });
}
