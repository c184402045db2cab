#include "backend/reference/recurrences.h"

#include <algorithm>
#include <cmath>

namespace ingot::reference {
namespace {

std::vector<float> with_length(float length, std::span<const float> x) {
  const float scale = length / std::sqrt(dot(x, x) + 1e-6F);
  std::vector<float> scaled(x.begin(), x.end());
  for (float& value : scaled) value *= scale;
  return scaled;
}

}  // namespace

// The state is [columns, taps - 1], the oldest first.
void apply(const Convolution& op, const Call& call, States& states) {
  const std::vector<float> weight = call.vector(op.weight), bias = call.vector(op.bias);
  std::vector<float> window(op.taps);
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) {
    const std::span<float> state = states.before(run, index);
    for (int column = 0; column < call.output.width(); ++column) {
      const std::span<float> past = part(state, column, op.taps - 1);
      *std::ranges::copy(past, window.begin()).out = call.input(0)[row][column];
      call.output[row][column] = dot(window, part(std::span(weight), column, op.taps)) + bias[column % bias.size()];
      std::copy(window.begin() + 1, window.end(), past.begin());
    }
  });
}

// The state is [value heads, value_width, key_width]: each of a head's columns learns on its own.
void apply(const DeltaRule& op, const Call& call, States& states) {
  const std::vector<float> rate = call.vector(op.rate), bias = call.vector(op.bias);
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) {
    const std::span<float> state = states.before(run, index);
    const std::span<const float> x = call.input(0)[row], values = x.last(call.output.width());
    for (int head = 0; head < op.value_heads; ++head) {
      const std::vector<float> query =
          with_length(1 / std::sqrt(op.key_width), part(x, op.key_head(head), op.key_width));
      const std::vector<float> key = with_length(1, part(x, op.key_heads + op.key_head(head), op.key_width));
      const float decay = std::exp(rate[head] * evaluate(Term::Op::kSoftplus, call.input(1)[row][head] + bias[head]));
      const float strength = evaluate(Term::Op::kSigmoid, call.input(2)[row][head]);
      for (int column = head * op.value_width; column < (head + 1) * op.value_width; ++column) {
        const std::span<float> memory = part(state, column, op.key_width);
        for (float& value : memory) value *= decay;
        const float correction = strength * (values[column] - dot(memory, key));
        for (int i = 0; i < op.key_width; ++i) memory[i] += key[i] * correction;
        call.output[row][column] = dot(memory, query);
      }
    }
  });
}

// The state is [columns, state_width].
void apply(const SelectiveScan& op, const Call& call, States& states) {
  const std::vector<float> rates = call.vector(op.rate);
  const int width = call.output.width(), heads = call.input(1).width(), groups = call.input(2).width() / op.state_width;
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) {
    const std::span<float> state = states.before(run, index);
    for (int column = 0; column < width; ++column) {
      const int head = column / (width / heads), group = column / (width / groups);
      const float x = call.input(0)[row][column], step = call.input(1)[row][head];
      const std::span<const float> b = part(call.input(2)[row], group, op.state_width);
      const std::span<float> memory = part(state, column, op.state_width);
      for (int i = 0; i < op.state_width; ++i) {
        const float rate = rates[rates.size() == heads ? head : head * op.state_width + i];
        memory[i] = memory[i] * std::exp(step * rate) + step * x * b[i];
      }
      call.output[row][column] = dot(memory, part(call.input(3)[row], group, op.state_width));
    }
  });
}

}  // namespace ingot::reference
