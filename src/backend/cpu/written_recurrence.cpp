// A model's own recurrence. A task takes one run, or a range of the independent index within one, through all its rows.
// A formula is evaluated over strips of its array's last dimension, so that each of its terms is vector code.
#include <algorithm>

#include "backend/cpu/operation.h"
#include "backend/cpu/states.h"
#include "backend/cpu/weights.h"

namespace ingot::cpu {
namespace {

using enum Recurrence::Array::Home;

constexpr int kStrip = 256;

// How many strips it takes to evaluate.
int strips_for(const Formula& formula) {
  int most = 1;
  const int first = formula.kind == Formula::Kind::kSum ? 1 : 0;
  for (int i = 0; i < formula.operands.size(); ++i) most = std::max(most, first + i + strips_for(formula.operands[i]));
  return most;
}

struct Task {
  const Recurrence& op;
  const RowKernels& kernels;
  std::vector<Range> ranges;          // that this task assigns, by index
  std::vector<const float*> sources;  // by array
  std::vector<int> point = std::vector<int>(ranges.size());
  int along = 0;  // the index that the strip runs along, from its value in `point`
  int count = 0;

  void assign(const Recurrence::Assignment& assignment, size_t dimension, float* target, float* strips) {
    const int index = assignment.indices[dimension];
    const bool is_last = dimension + 1 == assignment.indices.size();
    const int64_t stride = op.arrays[assignment.array].stride(dimension);
    for (int at = ranges[index].begin; at < ranges[index].end; at += is_last ? kStrip : 1) {
      point[index] = at;
      if (is_last) {
        along = index;
        count = std::min(kStrip, ranges[index].end - at);
        compute(assignment.value, strips);
        std::copy_n(strips, count, target + at);
      } else {
        assign(assignment, dimension + 1, target + at * stride, strips);
      }
    }
  }

  // Into the first strip; those after it are scratch.
  void compute(const Formula& formula, float* out) {
    const std::span<float> strip(out, count);
    switch (formula.kind) {
      case Formula::Kind::kConstant: std::ranges::fill(strip, formula.constant); break;
      case Formula::Kind::kIndex:
        for (int i = 0; i < count; ++i) out[i] = point[formula.source] + (formula.source == along ? i : 0);
        break;
      case Formula::Kind::kRead: read(formula, out); break;
      case Formula::Kind::kSum:
        std::ranges::fill(strip, 0.0F);
        for (int at = 0; at < op.index_sizes[formula.source]; ++at) {
          point[formula.source] = at;
          compute(formula.operands[0], out + kStrip);
          kernels.apply(Term::Op::kAdd, out, out + kStrip, nullptr, strip);
        }
        break;
      case Formula::Kind::kArithmetic:
        const int operands = formula.operands.size();
        for (int i = 0; i < operands; ++i) compute(formula.operands[i], out + i * kStrip);
        kernels.apply(formula.op, out, operands > 1 ? out + kStrip : nullptr, operands > 2 ? out + 2 * kStrip : nullptr,
                      strip);
    }
  }

  void read(const Formula& formula, float* out) const {
    const std::vector<int>& shape = op.arrays[formula.source].shape;
    int64_t first = 0, stride = 0;
    int begin = 0, end = count;  // of the strip, within the shape
    for (size_t i = 0; i < shape.size(); ++i) {
      const auto [index, offset] = formula.subscripts[i];
      const int coordinate = (index < 0 ? 0 : point[index]) + offset;
      first = first * shape[i] + coordinate;
      stride = stride * shape[i] + (index == along ? 1 : 0);
      if (index == along) {
        begin = std::max(begin, -coordinate);
        end = std::min(end, shape[i] - coordinate);
      } else if (coordinate < 0 || coordinate >= shape[i]) {
        end = 0;
      }
    }
    if (begin > 0 || end < count) std::fill_n(out, count, 0.0F);
    if (begin >= end) return;
    const float* source = sources[formula.source] + (first + begin * stride);
    if (stride == 0) {
      std::fill(out + begin, out + end, *source);
    } else if (stride == 1) {
      std::copy_n(source, end - begin, out + begin);
    } else {
      for (int i = begin; i < end; ++i) out[i] = source[(i - begin) * stride];
    }
  }
};

class RecurrenceOperation final : public Operation {
 public:
  RecurrenceOperation(const Recurrence& op, const Resources& resources)
      : op_(op),
        machine_(resources.machine),
        states_(resources.states),
        state_offset_(resources.states.add_part(op.floats_in(kState))) {
    for (const Recurrence::Array& array : op.arrays) {
      weights_.push_back(array.home == kWeight ? resources.weights.vector(array.place).data() : nullptr);
    }
    for (const auto* assignments : {&op.start, &op.step}) {
      for (const Recurrence::Assignment& next : *assignments) strips_ = std::max(strips_, strips_for(next.value));
    }
  }

  void run(const Call& call) override {
    const int runs = call.step.runs.size();
    const int parts = split_ ? std::min(op_.index_sizes[*split_], divide_up<int>(machine_.pool.size(), runs)) : 1;
    std::vector<int> first_rows = {0};
    for (const Run& run : call.step.runs) first_rows.push_back(first_rows.back() + run.count);
    machine_.for_each(runs * parts, [&](int number, Workspace& workspace) {
      Task task{.op = op_, .kernels = machine_.kernels, .ranges = ranges(number % parts, parts), .sources = weights_};
      scan(call, call.step.runs[number / parts], first_rows[number / parts], task, workspace);
    });
  }

 private:
  std::vector<Range> ranges(int64_t part, int parts) const {
    std::vector<Range> all;
    all.reserve(op_.index_sizes.size());
    for (const int size : op_.index_sizes) all.push_back({0, size});
    if (!split_) return all;
    const int size = op_.index_sizes[*split_];
    all[*split_] = {static_cast<int>(size * part / parts), static_cast<int>(size * (part + 1) / parts)};
    return all;
  }

  void scan(const Call& call, const Run& run, int first_row, Task& task, Workspace& workspace) const {
    float* strips = workspace.terms.reserve(strips_ * kStrip);
    float *scratch = workspace.row.reserve(op_.floats_in(kScratch)), *state = states_.of(run) + state_offset_;
    for (int row = first_row; row < first_row + run.count; ++row) {
      const auto writable = [&](const Recurrence::Array& array) {
        return array.home == kOutput ? call.outputs[0][row] : (array.home == kState ? state : scratch) + array.place;
      };
      for (size_t id = 0; id < op_.arrays.size(); ++id) {
        const Recurrence::Array& array = op_.arrays[id];
        if (array.home != kWeight)
          task.sources[id] = array.home == kInput ? call.inputs[array.place][row] : writable(array);
      }
      const auto assign_all = [&](const std::vector<Recurrence::Assignment>& assignments) {
        for (const auto& next : assignments) task.assign(next, 0, writable(op_.arrays[next.array]), strips);
      };
      if (run.start == 0 && row == first_row) assign_all(op_.start);
      assign_all(op_.step);
    }
  }

  const Recurrence& op_;
  Machine& machine_;
  const States& states_;
  int64_t state_offset_;
  std::optional<int> split_ = op_.independent_index();
  std::vector<const float*> weights_;  // by array
  int strips_ = 1;
};

}  // namespace

std::unique_ptr<Operation> make_operation(const Recurrence& op, const Resources& resources) {
  return std::make_unique<RecurrenceOperation>(op, resources);
}

}  // namespace ingot::cpu
