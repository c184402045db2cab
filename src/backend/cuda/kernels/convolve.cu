// A causal convolution. A thread slides along one column, over pieces of a run. The state is [taps - 1][columns], and
// only the first piece reaches back to it, so that piece's thread also replaces it. It loads kBatch rows at once.
#include "common.cuh"

constexpr int kPast = kTaps - 1;
static_assert(kPast <= kPieceRows);

extern "C" __global__ void convolve(const __grid_constant__ RecurrenceArguments arguments, u64* stamp) {
  const RunData run = arguments.runs[blockIdx.y];
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= kWidth) return;
  float* state = run.states + arguments.state_offset + column;
  float taps[kTaps], window[kTaps];
#pragma unroll
  for (int i = 0; i < kTaps; ++i) {
    taps[i] = arguments.weights[column * kTaps + i];
    window[i] = i < kPast && blockIdx.z == 0 && !run.fresh ? state[i * kWidth] : 0;
  }
  const float bias = arguments.bias == nullptr ? 0 : arguments.bias[column];
  await_inputs(stamp);

  const float* x = arguments.inputs[0] + i64{run.first_row} * kWidth + column;
  const auto at = [&](int row) { return x[i64{row} * kWidth]; };
  float last[kTaps];  // the next state
#pragma unroll
  for (int i = 0; i < kPast; ++i) {
    last[i] = run.rows + i >= kPast ? at(run.rows + i - kPast) : 0;
#pragma unroll
    for (int j = i + 1; j < kPast; ++j) last[i] = run.rows + i == j ? window[j] : last[i];
  }

  for (int first = blockIdx.z * kPieceRows; first < run.rows; first += gridDim.z * kPieceRows) {
#pragma unroll
    for (int i = 0; i < kPast; ++i) window[i] = first > 0 ? at(first - kPast + i) : window[i];
    for (int batch = first; batch < min(run.rows, first + kPieceRows); batch += kBatch) {
      float values[kBatch], operands[kBatch][most(1, Epilogue::kOperands)];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (batch + i >= run.rows) break;
        values[i] = at(batch + i);
        Epilogue::load(arguments.operands, run.first_row + batch + i, column, operands[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (batch + i >= run.rows) break;
        window[kPast] = values[i];
        float sum = bias;
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) sum = fmaf(window[tap], taps[tap], sum);
#pragma unroll
        for (int tap = 0; tap < kPast; ++tap) window[tap] = window[tap + 1];
        arguments.output[i64{run.first_row + batch + i} * kWidth + column] = Epilogue::evaluate(operands[i], &sum);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kPast; ++i) {
    if (blockIdx.z == 0) state[i * kWidth] = last[i];
  }
}
