// The operations that keep a state. A task is a strip of columns of one run, and takes the run's rows one at a time, so
// a row's bits do not depend on how its sequence was cut into steps.
#include <algorithm>
#include <cmath>

#include "backend/cpu/evaluator.h"
#include "backend/cpu/kernels/recurrence_kernels.h"
#include "backend/cpu/states.h"
#include "backend/cpu/weights.h"

namespace ingot::cpu {
namespace {

class StripOperation : public Operation {
 protected:
  StripOperation(const Resources& resources, int strips, int64_t strip_state)
      : machine_(resources.machine),
        kernels_(recurrence_kernels(machine_.target)),
        states_(resources.states),
        strips_(strips),
        strip_state_(strip_state),
        part_(resources.states.add_part(strips * strip_state)) {}

  // Calls `work(strip, rows, state, workspace)` for each strip of each run.
  template <typename Work>
  void for_each_strip(const Step& step, const Work& work) {
    std::vector<int> starts = {0};
    for (const Run& run : step.runs) starts.push_back(starts.back() + run.count);
    machine_.for_each(strips_ * step.runs.size(), [&](int task, Workspace& workspace) {
      const int strip = task / step.runs.size(), run = task % step.runs.size();
      work(strip, Range{starts[run], starts[run + 1]}, states_.of(step.runs[run]) + part_ + strip * strip_state_,
           workspace);
    });
  }

  Cost cost(const Call& call) const override {
    const double state = strips_ * strip_state_;
    return {.bytes = state * sizeof(float) * call.step.runs.size(), .operations = 2 * state * call.rows};
  }

  Machine& machine_;
  RecurrenceKernels kernels_;

 private:
  const States& states_;
  int strips_;
  int64_t strip_state_, part_;
};

// A strip's state is its earlier rows, the oldest first.
class ConvolutionOperation final : public StripOperation {
 public:
  ConvolutionOperation(const Convolution& op, const Resources& resources)
      : StripOperation(resources, divide_up(resources.output_width(), kColumns), (op.taps - 1) * kColumns),
        taps_(op.taps),
        stride_(round_up(resources.output_width(), kPadding)),
        weights_((taps_ + 1) * stride_),
        epilogue_(op.epilogue, resources) {
    std::ranges::copy(resources.weights.vector(op.bias), weights_.begin());
    const std::vector<float> taps = resources.graph.weights[op.weight].floats();
    for (size_t i = 0; i < taps.size(); ++i) weights_[(1 + i % taps_) * stride_ + i / taps_] = taps[i];
  }

  void run(const Call& call) override {
    for_each_strip(call.step, [&](int strip, Range rows, float* state, Workspace& workspace) {
      const Range columns{strip * kColumns, std::min((strip + 1) * kColumns, call.outputs[0].width)};
      const auto input = [&](int row) {
        return row >= rows.begin ? call.inputs[0][row] + columns.begin
                                 : state + (row - rows.begin + taps_ - 1) * kColumns;
      };
      float* result = workspace.results.reserve(kColumns);
      std::vector<const float*> window(taps_);
      for (int row = rows.begin; row < rows.end; ++row) {
        const Range upcoming{row + 2, std::min(row + 3, rows.end)};
        call.inputs[0].prefetch(upcoming, columns);
        call.outputs[0].prefetch(upcoming, columns);
        for (int tap = 0; tap < taps_; ++tap) window[tap] = input(row - taps_ + 1 + tap);
        kernels_.convolve(window, &weights_[columns.begin], stride_, std::span(result, columns.size()));
        epilogue_.run(call.inputs, call.outputs[0], {{row, row + 1}, columns, result, 0, kColumns}, workspace);
      }
      for (int kept = 0; kept < taps_ - 1; ++kept)
        std::copy_n(window[kept + 1], columns.size(), state + kept * kColumns);
    });
  }

 private:
  static constexpr int kColumns = 512;

  int taps_, stride_;
  std::vector<float> weights_;  // [bias and then each tap, stride_]
  Evaluator epilogue_;
};

class DeltaRuleOperation final : public StripOperation {
 public:
  DeltaRuleOperation(const DeltaRule& op, const Resources& resources)
      : StripOperation(resources, op.value_heads * divide_up(op.value_width, kStripColumns),
                       delta_state_size(op.key_width)),
        op_(op),
        rates_(resources.weights.vector(op.rate)),
        biases_(resources.weights.vector(op.bias)),
        query_gain_(op.key_width, 1.0F / op.key_width),
        key_gain_(op.key_width, 1 / std::sqrt(op.key_width)) {}

  void run(const Call& call) override {
    // [key head, row] and [value head, row], so that a strip reads them in order.
    const Rows pairs{machine_.shared_floats.reserve(int64_t{2} * op_.key_width * op_.key_heads * call.rows),
                     2 * op_.key_width};
    auto* gates =
        reinterpret_cast<DeltaGates*>(machine_.shared.reserve(sizeof(DeltaGates) * op_.value_heads * call.rows));
    machine_.for_each(call.rows, [&](int row, Workspace& /*workspace*/) { prepare(call, row, pairs, gates); });

    const Rows &input = call.inputs[0], &output = call.outputs[0];
    const int head_strips = divide_up(op_.value_width, kStripColumns);
    for_each_strip(call.step, [&](int strip, Range rows, float* state, Workspace& /*workspace*/) {
      const int head = strip / head_strips, first = strip % head_strips * kStripColumns;
      const int column = head * op_.value_width + first;
      const int columns = std::min(kStripColumns, op_.value_width - first),
                value_column = input.width - output.width + column;
      kernels_.delta_rule({.state = state,
                           .key_width = op_.key_width,
                           .rows = rows.size(),
                           .columns = columns,
                           .queries_and_keys = pairs[op_.key_head(head) * call.rows + rows.begin],
                           .gates = gates + head * call.rows + rows.begin,
                           .values = input[rows.begin] + value_column,
                           .value_stride = input.stride,
                           .out = output[rows.begin] + column,
                           .out_stride = output.stride});
    });
  }

 private:
  void prepare(const Call& call, int row, const Rows& pairs, DeltaGates* gates) const {
    const int width = op_.key_width;
    for (int head = 0; head < 2 * op_.key_heads; ++head) {
      const bool is_key = head >= op_.key_heads;
      machine_.kernels.normalize(std::span(call.inputs[0][row] + head * width, width),
                                 {.epsilon = 1e-6F / width, .gain = (is_key ? key_gain_ : query_gain_).data()},
                                 pairs[head % op_.key_heads * call.rows + row] + (is_key ? width : 0));
    }
    for (int head = 0; head < op_.value_heads; ++head) {
      const float step = evaluate(Term::Op::kSoftplus, call.inputs[1][row][head] + biases_[head]);
      gates[head * call.rows + row] = {std::exp(rates_[head] * step),
                                       evaluate(Term::Op::kSigmoid, call.inputs[2][row][head])};
    }
  }

  const DeltaRule& op_;
  std::span<const float> rates_, biases_;
  std::vector<float> query_gain_, key_gain_;  // turn a root mean square of 1 into the lengths that the rule wants
};

// A strip lies within one group, so that its columns share B and C.
class ScanOperation final : public StripOperation {
 public:
  ScanOperation(const SelectiveScan& op, const Resources& resources)
      : ScanOperation(op, resources, strips_of(op, resources)) {}

  void run(const Call& call) override {
    for_each_strip(call.step, [&](int index, Range rows, float* state, Workspace& /*workspace*/) {
      const Strip& strip = strips_[index];
      std::array<float, kStripColumns> steps{};
      for (int row = rows.begin; row < rows.end; ++row) {
        for (int i = 0; i < strip.columns.size(); ++i) steps[i] = call.inputs[1][row][strip.heads[i]];
        kernels_.scan({.state = state,
                       .state_width = state_width_,
                       .columns = strip.columns.size(),
                       .rates = strip.rates,
                       .steps = steps.data(),
                       .x = call.inputs[0][row] + strip.columns.begin,
                       .b = call.inputs[2][row] + strip.group * state_width_,
                       .c = call.inputs[3][row] + strip.group * state_width_,
                       .out = call.outputs[0][row] + strip.columns.begin});
      }
    });
  }

 private:
  struct Strip {
    int group;
    Range columns;
    std::array<int, kStripColumns> heads{};
    std::vector<float> rates;
  };

  ScanOperation(const SelectiveScan& op, const Resources& resources, std::vector<Strip> strips)
      : StripOperation(resources, strips.size(), op.state_width * kStripColumns),
        state_width_(op.state_width),
        strips_(std::move(strips)) {}

  static std::vector<Strip> strips_of(const SelectiveScan& op, const Resources& resources) {
    const std::vector<float> rates = resources.graph.weights[op.rate].floats();
    const int width = resources.output_width(), heads = resources.input_width(1), head_rates = rates.size() / heads;
    const int group_width = width / (resources.input_width(2) / op.state_width);
    std::vector<Strip> strips;
    for (int first = 0; first < width; first = strips.back().columns.end) {
      Strip strip{.group = first / group_width, .rates = std::vector<float>(head_rates * kStripColumns)};
      strip.columns = {first, std::min(first + kStripColumns, (strip.group + 1) * group_width)};
      for (int i = 0; i < strip.columns.size(); ++i) {
        const int head = strip.heads[i] = (first + i) / (width / heads);
        for (int rate = 0; rate < head_rates; ++rate)
          strip.rates[rate * kStripColumns + i] = rates[head * head_rates + rate];
      }
      strips.push_back(std::move(strip));
    }
    return strips;
  }

  int state_width_;
  std::vector<Strip> strips_;
};

}  // namespace

std::unique_ptr<Operation> make_operation(const Convolution& op, const Resources& resources) {
  return std::make_unique<ConvolutionOperation>(op, resources);
}

std::unique_ptr<Operation> make_operation(const DeltaRule& op, const Resources& resources) {
  return std::make_unique<DeltaRuleOperation>(op, resources);
}

std::unique_ptr<Operation> make_operation(const SelectiveScan& op, const Resources& resources) {
  return std::make_unique<ScanOperation>(op, resources);
}

}  // namespace ingot::cpu
