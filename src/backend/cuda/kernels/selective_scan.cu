// Mamba's scan, row by row, with the state in registers: kLanes lanes share a column's. It is [columns][state width].
#include "common.cuh"

constexpr int kOwn = ceil_div(kStateWidth, kLanes);

inline int own_cell(int i) { return i * kLanes + threadIdx.x % kLanes; }

struct ScanRow {
  float x, step, b[kOwn], c[kOwn];

  ScanRow(const RecurrenceArguments& arguments, i64 row, int column)
      : x(arguments.inputs[0][row * kWidth + column]),
        step(arguments.inputs[1][row * kHeads + column / (kWidth / kHeads)]) {
    const i64 first = (row * kGroups + column / (kWidth / kGroups)) * kStateWidth;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      b[i] = own_cell(i) < kStateWidth ? arguments.inputs[2][first + own_cell(i)] : 0;
      c[i] = own_cell(i) < kStateWidth ? arguments.inputs[3][first + own_cell(i)] : 0;
    }
  }
};

extern "C" __global__ void selective_scan(const __grid_constant__ RecurrenceArguments arguments, u64* stamp) {
  const RunData run = arguments.runs[blockIdx.y];
  const int wanted = (blockIdx.x * blockDim.x + threadIdx.x) / kLanes, column = min(wanted, kWidth - 1);
  const int head = column / (kWidth / kHeads);
  float* state = run.states + arguments.state_offset + i64{column} * kStateWidth;
  const auto exists = [&](int i) { return wanted < kWidth && own_cell(i) < kStateWidth; };
  float memory[kOwn], rates[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    memory[i] = exists(i) && !run.fresh ? state[own_cell(i)] : 0;
    rates[i] = arguments.weights[kRatePerCell ? head * kStateWidth + min(own_cell(i), kStateWidth - 1) : head];
  }
  await_inputs(stamp);

  const int end = run.first_row + run.rows;
  ScanRow next(arguments, run.first_row, column);
  for (int index = run.first_row; index < end; ++index) {
    const ScanRow row = next;
    next = ScanRow(arguments, min(index + 1, end - 1), column);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      memory[i] = fmaf(memory[i], expf(row.step * rates[kRatePerCell ? i : 0]), row.step * row.x * row.b[i]);
      sum = fmaf(memory[i], row.c[i], sum);
    }
    sum = warp_reduce<kLanes>(sum, Sum{});
    if (exists(0) && own_cell(0) == 0) arguments.output[i64{index} * kWidth + column] = sum;
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (exists(i)) state[own_cell(i)] = memory[i];
  }
}
