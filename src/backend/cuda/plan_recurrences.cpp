// Plans the ops that keep a state for each sequence.
#include <algorithm>

#include "backend/cuda/plan.h"

namespace ingot::cuda {
namespace {

constexpr int kThreads = 128;

RecurrenceArguments arguments_for(const Planner& planner, StateId state, int inputs, WeightId weights,
                                  std::optional<WeightId> bias) {
  RecurrenceArguments arguments{.runs = planner.described<RunData>(planner.shape.runs_at()),
                                .state_offset = planner.program.page_layout.state_offsets[state],
                                .weights = planner.program.weights.vector(weights),
                                .bias = planner.program.weights.vector(bias),
                                .output = planner.output()};
  for (int i = 0; i < inputs; ++i) arguments.inputs[i] = planner.input(i);
  return arguments;
}

bool is_prompt(const Planner& planner) { return planner.shape.kind == Run::Kind::kPrompt; }

}  // namespace

void plan_op(Planner& planner, const Convolution& op) {
  constexpr int kPieceRows = 64;
  const int width = planner.width(planner.node().outputs[0]);
  RecurrenceArguments arguments = arguments_for(planner, op.state, 1, op.weight, op.bias);
  arguments.operands = planner.operands(op.epilogue);
  planner.launch(Kernel("convolve")
                     .constant("kWidth", width)
                     .constant("kTaps", op.taps)
                     .constant("kPieceRows", kPieceRows)
                     .constant("kBatch", is_prompt(planner) ? 8 : 1)
                     .expression("Epilogue", planner.graph, planner.node(), op.epilogue),
                 {.grid = {ceil_div(width, kThreads), planner.shape.runs,
                           ceil_div(planner.rows() / planner.shape.runs, kPieceRows)},
                  .threads = kThreads},
                 arguments);
}

void plan_op(Planner& planner, const DeltaRule& op) {
  constexpr int kColumns = kThreads / 8;
  planner.launch(
      Kernel("delta_rule")
          .constant("kThreads", kThreads)
          .constant("kBatch", is_prompt(planner) ? 16 : kThreads / 32)
          .constant("kKeyHeads", op.key_heads)
          .constant("kKeyWidth", op.key_width)
          .constant("kValueHeads", op.value_heads)
          .constant("kValueWidth", op.value_width)
          .constant("kTiled", op.tiled),
      {.grid = {ceil_div(op.value_width, kColumns), op.value_heads, planner.shape.runs}, .threads = kThreads},
      arguments_for(planner, op.state, 3, op.rate, op.bias));
}

void plan_op(Planner& planner, const SelectiveScan& op) {
  const std::vector<ValueId>& inputs = planner.node().inputs;
  const int width = planner.width(inputs[0]), heads = planner.width(inputs[1]);
  const int lanes = std::bit_ceil<unsigned>(ceil_div(op.state_width, 8));
  planner.launch(Kernel("selective_scan")
                     .constant("kWidth", width)
                     .constant("kHeads", heads)
                     .constant("kGroups", planner.width(inputs[2]) / op.state_width)
                     .constant("kStateWidth", op.state_width)
                     .constant("kLanes", lanes)
                     .constant("kRatePerCell", planner.graph.weights[op.rate].columns() != heads),
                 {.grid = {ceil_div(width * lanes, kThreads), planner.shape.runs, 1}, .threads = kThreads},
                 arguments_for(planner, op.state, 4, op.rate, std::nullopt));
}

}  // namespace ingot::cuda
