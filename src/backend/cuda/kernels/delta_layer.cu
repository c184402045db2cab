// For generated rows: a convolution and its Activation, the gated delta rule, and a norm of each head with its
// Epilogue. A block takes one value head of one run, and loads its states while the kernel before still runs.
//
// A thread convolves one column of the head's query, key or value. Heads that share a key all read its past rows, so
// the last to have done so replaces them.
#include "delta.cuh"

constexpr int kLanes = 4, kPast = kTaps - 1;

// One column of the convolution, whose state is laid out as in convolve.cu.
class Window {
 public:
  Window(const RecurrenceArguments& arguments, const RunData& run, int column)
      : state_(run.states + arguments.state_offset + column),
        bias_(arguments.bias == nullptr ? 0 : arguments.bias[column]) {
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
      taps_[i] = arguments.weights[column * kTaps + i];
      rows_[i] = i < kPast && !run.fresh ? state_[i * kInputWidth] : 0;
    }
  }

  float slide(float value) {
    rows_[kPast] = value;
    float sum = bias_;
#pragma unroll
    for (int i = 0; i < kTaps; ++i) sum = fmaf(rows_[i], taps_[i], sum);
#pragma unroll
    for (int i = 0; i < kPast; ++i) rows_[i] = rows_[i + 1];
    return Activation::evaluate(nullptr, &sum);
  }

  void store() const {
#pragma unroll
    for (int i = 0; i < kPast; ++i) state_[i * kInputWidth] = rows_[i];
  }

 private:
  float* state_;
  float bias_, taps_[kTaps], rows_[kTaps];
};

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    delta_layer(const __grid_constant__ DeltaLayerArguments arguments, u64* stamp) {
  __shared__ __align__(16) float convolved[2 * kPaddedKey + kValueWidth];
  __shared__ bool replaces_keys;
  const RecurrenceArguments& rule = arguments.rule;
  const RunData& run = rule.runs[blockIdx.y];
  const int head = blockIdx.x, own = threadIdx.x, end = run.first_row + run.rows;

  const bool takes_value = own >= 2 * kPaddedKey;
  const bool convolves = takes_value ? own < 2 * kPaddedKey + kValueWidth : own % kPaddedKey < kKeyWidth;
  const int source = !convolves    ? 0
                     : takes_value ? kValuesAt + head * kValueWidth + own - 2 * kPaddedKey
                                   : own / kPaddedKey * kKeysAt + key_head_of(head) * kKeyWidth + own % kPaddedKey;
  Window window(arguments.convolution, run, source);

  const bool exists = own / kLanes < kValueWidth, writes = exists && own % kLanes == 0;
  const int column = min(own / kLanes, kValueWidth - 1), output = head * kValueWidth + column;
  float* state = state_of(rule, run, head, column);
  StateColumn<kLanes> memory;
  if (exists && !run.fresh) memory.load(state);
  const float rate = rule.weights[head], bias = rule.bias[head];
  const float gain = Norm::kGain ? arguments.gain[output % Norm::kGainWidth] : 1;
  int row = run.first_row;
  await_inputs(stamp);

  float x = arguments.convolution.inputs[0][i64{row} * kInputWidth + source];
  u32 arrived = 0;
  for (bool first = true; row < end; ++row, first = false) {
    Gates gates;
    gates.load(rule, row, head);
    float operands[most(1, Epilogue::kOperands)];
    Epilogue::load(rule.operands, row, output, operands);
    const float activated = window.slide(x);
    if (own < 2 * kPaddedKey + kValueWidth) convolved[own] = convolves ? activated : 0;
    if (row + 1 < end) x = arguments.convolution.inputs[0][i64{row + 1} * kInputWidth + source];
    __syncthreads();
    if (kGroupHeads > 1 && first && own == 0) {
      arrived = atomicInc(reinterpret_cast<u32*>(arguments.arrivals) + blockIdx.y * kKeyHeads + key_head_of(head),
                          kGroupHeads - 1);
    }

    QueryAndKey both;
    both.load(convolved, convolved + kPaddedKey);
    const float2 factors = both.factors();
    memory.learn(convolved + kPaddedKey, factors.y, convolved[2 * kPaddedKey + column], gates.decay(rate, bias),
                 gates.strength());
    if (exists && row + 1 == end) memory.store(state);
    const float y = memory.dot(convolved) * factors.x;
    if (first && own == 0) replaces_keys = arrived == kGroupHeads - 1;

    const float squares = block_reduce<kThreads>(writes ? y * y : 0, Sum{}, true);
    const float result = y * rsqrtf(squares * (1.0F / kValueWidth) + Norm::kEpsilon) * gain;
    if (writes) rule.output[i64{row} * kOutputWidth + output] = Epilogue::evaluate(operands, &result);
  }
  if (convolves && (takes_value || replaces_keys)) window.store();
}
