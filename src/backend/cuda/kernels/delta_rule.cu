// The gated delta rule, row by row, with the state in registers. Each column of a head's state learns on its own, so
// kLanes lanes share one, and a block takes a few columns of one head of one run. The block prepares kBatch rows at a
// time in shared memory. The state is [value heads][value width][key width, padded to 32].
#include "common.cuh"

constexpr int kLanes = 8, kColumns = kThreads / kLanes, kWarps = kThreads / 32;
constexpr int kQuads = ceil_div(kKeyWidth, 4 * kLanes), kPaddedKey = kQuads * 4 * kLanes;
constexpr int kInputWidth = 2 * kKeyHeads * kKeyWidth + kValueHeads * kValueWidth;

struct alignas(16) PreparedRow {
  float query[kPaddedKey], key[kPaddedKey], values[kColumns];
  float decay, strength;
};

// What one warp loads of a row.
struct RawRow {
  float query[kPaddedKey / 32], key[kPaddedKey / 32], value, a, b;

  void load(const RecurrenceArguments& arguments, i64 row, int head, int first_column) {
    const int key_head = kTiled ? head % kKeyHeads : head / (kValueHeads / kKeyHeads);
    const float* x = arguments.inputs[0] + row * kInputWidth;
#pragma unroll
    for (int i = 0; i < kPaddedKey / 32; ++i) {
      const int at = i * 32 + lane_index();
      query[i] = at < kKeyWidth ? x[key_head * kKeyWidth + at] : 0;
      key[i] = at < kKeyWidth ? x[(kKeyHeads + key_head) * kKeyWidth + at] : 0;
    }
    value = x[2 * kKeyHeads * kKeyWidth + head * kValueWidth +
              min(first_column + lane_index() % kColumns, kValueWidth - 1)];
    a = arguments.inputs[1][row * kValueHeads + head];
    b = arguments.inputs[2][row * kValueHeads + head];
  }

  void prepare(float rate, float bias, PreparedRow& prepared) const {
    float2 squares = {0, 0};
#pragma unroll
    for (int i = 0; i < kPaddedKey / 32; ++i)
      squares = {fmaf(query[i], query[i], squares.x), fmaf(key[i], key[i], squares.y)};
    squares = warp_reduce(squares, [](float2 p, float2 q) { return float2{p.x + q.x, p.y + q.y}; });
    const float query_factor = rsqrtf((squares.x + 1e-6F) * kKeyWidth), key_factor = rsqrtf(squares.y + 1e-6F);
#pragma unroll
    for (int i = 0; i < kPaddedKey / 32; ++i) {
      prepared.query[i * 32 + lane_index()] = query[i] * query_factor;
      prepared.key[i * 32 + lane_index()] = key[i] * key_factor;
    }
    if (lane_index() < kColumns) prepared.values[lane_index()] = value;
    if (lane_index() == 0) prepared.decay = expf(rate * softplus(a + bias)), prepared.strength = sigmoid(b);
  }
};

using Column = float4[kQuads];

inline void load_column(const float* from, Column& to) {
#pragma unroll
  for (int i = 0; i < kQuads; ++i) to[i] = reinterpret_cast<const float4*>(from)[i * kLanes + threadIdx.x % kLanes];
}

inline float dot(const Column& a, const Column& b) {
  float4 sums = {};
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    sums = {fmaf(a[i].x, b[i].x, sums.x), fmaf(a[i].y, b[i].y, sums.y), fmaf(a[i].z, b[i].z, sums.z),
            fmaf(a[i].w, b[i].w, sums.w)};
  }
  return warp_reduce<kLanes>((sums.x + sums.y) + (sums.z + sums.w), Sum{});
}

// Returns the column's output.
inline float learn(const PreparedRow& row, Column& memory) {
  Column key, query;
  load_column(row.key, key);
  load_column(row.query, query);
  const float decay = row.decay,
              correction = row.strength * (row.values[threadIdx.x / kLanes] - decay * dot(memory, key));
  const auto update = [&](float old, float along) { return fmaf(along, correction, old * decay); };
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    memory[i] = {update(memory[i].x, key[i].x), update(memory[i].y, key[i].y), update(memory[i].z, key[i].z),
                 update(memory[i].w, key[i].w)};
  }
  return dot(memory, query);
}

extern "C" __global__ void __launch_bounds__(kThreads)
    delta_rule(const __grid_constant__ RecurrenceArguments arguments, u64* stamp) {
  __shared__ PreparedRow prepared[kBatch];
  const RunData run = arguments.runs[blockIdx.z];
  const int head = blockIdx.y, first_column = blockIdx.x * kColumns, warp = warp_index();
  const bool exists = first_column + threadIdx.x / kLanes < kValueWidth;
  const int column = head * kValueWidth + first_column + threadIdx.x / kLanes;
  float* state = run.states + arguments.state_offset + i64{column} * kPaddedKey;
  Column memory = {};
  if (exists && !run.fresh) load_column(state, memory);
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
      const float output = learn(prepared[i], memory);
      if (exists && threadIdx.x % kLanes == 0)
        arguments.output[i64{run.first_row + first + i} * kValueHeads * kValueWidth + column] = output;
    }
  }
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    if (exists) reinterpret_cast<float4*>(state)[i * kLanes + threadIdx.x % kLanes] = memory[i];
  }
}
