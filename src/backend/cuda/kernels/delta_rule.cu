// The gated delta rule at any size, row by row, with the state in registers. A block takes a few columns of one head of
// one run, and prepares kBatch rows at a time in shared memory.
#include "delta.cuh"

constexpr int kLanes = 8, kColumns = kThreads / kLanes, kWarps = kThreads / 32;

struct alignas(16) PreparedRow {
  float query[kPaddedKey], key[kPaddedKey], values[kColumns];
  float decay, strength;
};

// What one warp loads of a row.
struct RawRow {
  QueryAndKey both;
  Gates gates;
  float value;

  void load(const RecurrenceArguments& arguments, i64 row, int head, int first_column) {
    both.load(arguments, row, key_head_of(head));
    gates.load(arguments, row, head);
    value = arguments.inputs[0][row * kInputWidth + kValuesAt + head * kValueWidth +
                                min(first_column + lane_index() % kColumns, kValueWidth - 1)];
  }

  void prepare(float rate, float bias, PreparedRow& prepared) const {
    both.store_normalized(prepared.query, prepared.key);
    if (lane_index() < kColumns) prepared.values[lane_index()] = value;
    if (lane_index() == 0) prepared.decay = gates.decay(rate, bias), prepared.strength = gates.strength();
  }
};

extern "C" __global__ void __launch_bounds__(kThreads)
    delta_rule(const __grid_constant__ RecurrenceArguments arguments, u64* stamp) {
  __shared__ PreparedRow prepared[kBatch];
  const RunData run = arguments.runs[blockIdx.z];
  const int head = blockIdx.y, first_column = blockIdx.x * kColumns, warp = warp_index();
  const int column = first_column + threadIdx.x / kLanes;
  const bool exists = column < kValueWidth;
  float* state = state_of(arguments, run, head, column);
  StateColumn<kLanes> memory;
  if (exists && !run.fresh) memory.load(state);
  const float rate = arguments.weights[head], bias = arguments.bias[head];
  await_inputs(stamp);

  // A batch is loaded while the one before it is used.
  RawRow raw[kBatch / kWarps];
  const auto each_own = [&](int first, auto visit) {
#pragma unroll
    for (int i = 0; i < kBatch / kWarps; ++i) {
      if (first + i * kWarps + warp < run.rows) visit(raw[i], i * kWarps + warp);
    }
  };
  const auto load = [&](int first) {
    each_own(first, [&](RawRow& row, int i) { row.load(arguments, run.first_row + first + i, head, first_column); });
  };
  load(0);
  for (int first = 0; first < run.rows; first += kBatch) {
    if (first > 0) __syncthreads();
    each_own(first, [&](const RawRow& row, int i) { row.prepare(rate, bias, prepared[i]); });
    __syncthreads();
    load(first + kBatch);
#pragma unroll 4
    for (int i = 0; i < min(kBatch, run.rows - first); ++i) {
      const PreparedRow& row = prepared[i];
      memory.learn(row.key, 1, row.values[threadIdx.x / kLanes], row.decay, row.strength);
      const float output = memory.dot(row.query);
      if (exists && threadIdx.x % kLanes == 0)
        arguments.output[i64{run.first_row + first + i} * kOutputWidth + head * kValueWidth + column] = output;
    }
  }
  if (exists) memory.store(state);
}
