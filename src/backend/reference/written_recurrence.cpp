// A model's own recurrence, one element at a time.
#include "backend/reference/recurrences.h"

namespace ingot::reference {
namespace {

using enum Recurrence::Array::Home;

class Machine {
 public:
  Machine(const Recurrence& op, const Call& call)
      : op_(op), call_(call), point_(op.index_sizes.size()), scratch_(op.floats_in(kScratch)) {
    for (const Recurrence::Array& array : op.arrays) {
      weights_.push_back(array.home == kWeight ? call.vector(array.place) : std::vector<float>());
    }
  }

  void run(const std::vector<Recurrence::Assignment>& assignments, int row, std::span<float> state) {
    row_ = row;
    state_ = state;
    for (const auto& [id, indices, value] : assignments) {
      const Recurrence::Array& array = op_.arrays[id];
      for (int64_t element = 0; element < array.size(); ++element) {
        for (size_t i = 0; i < indices.size(); ++i) point_[indices[i]] = element / array.stride(i) % array.shape[i];
        writable(array)[element] = value_of(value);
      }
    }
  }

 private:
  float* writable(const Recurrence::Array& array) {
    return array.home == kOutput ? call_.output[row_].data()
                                 : (array.home == kState ? state_.data() : scratch_.data()) + array.place;
  }

  float read(const Formula& formula) {
    const Recurrence::Array& array = op_.arrays[formula.source];
    int64_t element = 0;
    for (size_t i = 0; i < array.shape.size(); ++i) {
      const auto [index, offset] = formula.subscripts[i];
      const int coordinate = (index < 0 ? 0 : point_[index]) + offset;
      if (coordinate < 0 || coordinate >= array.shape[i]) return 0;
      element = element * array.shape[i] + coordinate;
    }
    if (array.home == kInput) return call_.input(array.place)[row_][element];
    return array.home == kWeight ? weights_[formula.source][element] : writable(array)[element];
  }

  float value_of(const Formula& formula) {
    std::array<float, 3> values{};
    switch (formula.kind) {
      case Formula::Kind::kConstant: return formula.constant;
      case Formula::Kind::kIndex: return point_[formula.source];
      case Formula::Kind::kRead: return read(formula);
      case Formula::Kind::kSum:
        for (int at = 0; at < op_.index_sizes[formula.source]; ++at) {
          point_[formula.source] = at;
          values[0] += value_of(formula.operands[0]);
        }
        return values[0];
      case Formula::Kind::kArithmetic: break;
    }
    for (size_t i = 0; i < formula.operands.size(); ++i) values[i] = value_of(formula.operands[i]);
    return evaluate(formula.op, values[0], values[1], values[2]);
  }

  const Recurrence& op_;
  const Call& call_;
  std::vector<int> point_;  // by index
  std::vector<float> scratch_;
  std::vector<std::vector<float>> weights_;  // by array
  int row_ = 0;
  std::span<float> state_;
};

}  // namespace

void apply(const Recurrence& op, const Call& call, States& states) {
  Machine machine(op, call);
  for_each_row(call.step, [&](const Run& run, int row, int32_t index) {
    const std::span<float> state = states.before(run, index);
    if (index == 0) machine.run(op.start, row, state);
    machine.run(op.step, row, state);
  });
}

}  // namespace ingot::reference
