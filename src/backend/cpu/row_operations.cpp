// The operations that take each row by itself. Fusion leaves few of them in a model.
#include <algorithm>

#include "backend/cpu/evaluator.h"
#include "backend/cpu/normalizer.h"
#include "backend/cpu/rotations.h"
#include "backend/host_backend.h"

namespace ingot::cpu {
namespace {

template <typename Function>
std::unique_ptr<Operation> operation_of(Function function) {
  class Wrapper final : public Operation {
   public:
    explicit Wrapper(Function function) : function_(std::move(function)) {}
    void run(const Call& call) override { function_(call); }

   private:
    Function function_;
  };
  return std::make_unique<Wrapper>(std::move(function));
}

// An operation that calls `function(call, row, workspace)` for each row.
template <typename Function>
std::unique_ptr<Operation> for_each_row(Machine& machine, Function function) {
  return operation_of([&machine, function = std::move(function)](const Call& call) {
    machine.for_each(call.rows, [&](int row, Workspace& workspace) { function(call, row, workspace); });
  });
}

Region whole_row(int row, int width, const float* result = nullptr) {
  return {.rows = {row, row + 1}, .columns = {0, width}, .results = result, .stride = width};
}

}  // namespace

// Rows are read from the checkpoint as they are needed, so the table takes no memory.
std::unique_ptr<Operation> make_operation(const Embed& op, const Resources& resources) {
  return operation_of(
      [&op, &table = resources.graph.weights[op.table], &machine = resources.machine](const Call& call) {
        const Rows& output = call.outputs[0];
        const bool by_token = op.index == Embed::Index::kToken;
        const auto is_brought = [&](int row) { return by_token && call.step.rows[row].token == Row::kEmbedded; };
        for (int row = 0, brought = 0; row < call.rows; ++row) {
          if (is_brought(row))
            std::copy_n(&call.step.embeddings[int64_t{brought++} * output.width], output.width, output[row]);
        }
        machine.pool.run(call.rows, [&](int row, int /*thread*/) {
          if (is_brought(row)) return;
          const std::span<float> out(output[row], output.width);
          table.read_floats(by_token ? call.step.rows[row].token : call.step.rows[row].positions[op.axis], out);
          for (float& value : out) value *= op.scale;
        });
      });
}

std::unique_ptr<Operation> make_operation(const Compute& op, const Resources& resources) {
  return for_each_row(resources.machine, [evaluator = Evaluator(op.expression, resources)](const Call& call, int row,
                                                                                           Workspace& workspace) {
    evaluator.run(call.inputs, call.outputs[0], whole_row(row, call.outputs[0].width), workspace);
  });
}

std::unique_ptr<Operation> make_operation(const Norm& op, const Resources& resources) {
  return for_each_row(resources.machine,
                      [normalizer = Normalizer(op.normalization, resources),
                       epilogue = Evaluator(op.epilogue, resources)](const Call& call, int row, Workspace& workspace) {
                        const int width = call.outputs[0].width;
                        float* result = workspace.row.reserve(round_up(width, kPadding));
                        normalizer.run(std::span(call.inputs[0][row], width), 0, result);
                        epilogue.run(call.inputs, call.outputs[0], whole_row(row, width, result), workspace);
                      });
}

std::unique_ptr<Operation> make_operation(const Rope& op, const Resources& resources) {
  return for_each_row(resources.machine, [&op, &rotator = resources.rotations.find(op.rotation)](
                                             const Call& call, int row, Workspace& /*workspace*/) {
    const Rows& output = call.outputs[0];
    std::copy_n(call.inputs[0][row], output.width, output[row]);
    for (int head = 0; head < output.width; head += op.rotation.head_width) rotator.run(row, output[row] + head);
  });
}

std::unique_ptr<Operation> make_operation(const Gather& op, const Resources& resources) {
  // Neighbouring columns of one input, which move together.
  struct Piece {
    int input, first, count;
  };
  std::vector<Piece> pieces;
  for (int column : op.columns) {
    int input = 0;
    while (column >= resources.input_width(input)) column -= resources.input_width(input++);
    const bool continues =
        !pieces.empty() && pieces.back().input == input && pieces.back().first + pieces.back().count == column;
    if (!continues) pieces.push_back({input, column, 0});
    ++pieces.back().count;
  }
  return for_each_row(resources.machine, [pieces](const Call& call, int row, Workspace& /*workspace*/) {
    float* out = call.outputs[0][row];
    for (const Piece& piece : pieces) out = std::copy_n(call.inputs[piece.input][row] + piece.first, piece.count, out);
  });
}

std::unique_ptr<Operation> make_operation(const SelectRows& /*op*/, const Resources& /*resources*/) {
  return operation_of([](const Call& call) {
    int next = 0;
    for (const int row : output_rows(call.step)) {
      std::copy_n(call.inputs[0][row], call.inputs[0].width, call.outputs[0][next++]);
    }
  });
}

}  // namespace ingot::cpu
