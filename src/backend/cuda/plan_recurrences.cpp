// Plans the ops that keep a state for each sequence.
#include <algorithm>

#include "backend/cuda/plan.h"

namespace ingot::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kWidestDeltaHead = 128;  // of the tuned kernels, which hold more of a state in each thread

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

Kernel delta_kernel(std::string name, const DeltaRule& op) {
  return Kernel(std::move(name))
      .constant("kKeyHeads", op.key_heads)
      .constant("kKeyWidth", op.key_width)
      .constant("kValueHeads", op.value_heads)
      .constant("kValueWidth", op.value_width)
      .constant("kTiled", op.tiled);
}

// Whether kernels/delta_layer.cu can do this node and the next two.
bool starts_delta_layer(const Graph& graph, const Node& first) {
  const std::span nodes(&first, std::to_address(graph.nodes.end()));
  if (nodes.size() < 3) return false;
  const auto* convolution = std::get_if<Convolution>(&nodes[0].op);
  const auto* rule = std::get_if<DeltaRule>(&nodes[1].op);
  const auto* norm = std::get_if<Norm>(&nodes[2].op);
  if (convolution == nullptr || rule == nullptr || norm == nullptr) return false;
  const auto feeds_only_the_next = [&](int i) {
    const ValueId value = nodes[i].outputs[0];
    int readers = graph.returns(value) ? 1 : 0;
    for (const Node& node : nodes) readers += std::ranges::count(node.inputs, value);
    return readers == 1 && nodes[i + 1].inputs[0] == value;
  };
  const Normalization& normalization = norm->normalization;
  return std::max(rule->key_width, rule->value_width) <= kWidestDeltaHead && normalization.group == rule->value_width &&
         !normalization.centered && !normalization.bias && operand_terms(convolution->epilogue).empty() &&
         feeds_only_the_next(0) && feeds_only_the_next(1);
}

void plan_delta_layer(Planner& planner, const Convolution& convolution) {
  const Node& first = planner.node();
  DeltaLayerArguments arguments{.convolution =
                                    arguments_for(planner, convolution.state, 1, convolution.weight, convolution.bias)};
  const auto& rule = std::get<DeltaRule>(planner.take_next().op);
  arguments.rule = arguments_for(planner, rule.state, 3, rule.rate, rule.bias);
  arguments.arrivals = planner.arrivals(int64_t{planner.shape.runs} * rule.key_heads);
  const auto& norm = std::get<Norm>(planner.take_next().op);
  arguments.rule.output = planner.output();
  arguments.rule.operands = planner.operands(norm.epilogue);
  arguments.gain = planner.program.weights.vector(norm.normalization.gain);
  const int threads =
      std::bit_ceil<unsigned>(std::max(4 * rule.value_width, 2 * round_up(rule.key_width, 32) + rule.value_width));
  planner.launch(delta_kernel("delta_layer", rule)
                     .constant("kThreads", threads)
                     .constant("kTaps", convolution.taps)
                     .expression("Activation", planner.graph, first, convolution.epilogue)
                     .norm("Norm", planner.graph, norm.normalization)
                     .expression("Epilogue", planner.graph, planner.node(), norm.epilogue),
                 {.grid = {rule.value_heads, planner.shape.runs, 1}, .threads = threads}, arguments);
}

void plan_chunks(Planner& planner, const DeltaRule& op) {
  constexpr int kChunkRows = 16, kStages = 3, kColumns = kThreads / 32 * 16;
  const int runs = planner.shape.runs;
  const int64_t chunks = planner.rows() / kChunkRows + runs;
  const auto split_bytes = [](int columns) { return 2 * kChunkRows * (columns + 8) * 2; };
  const int key_bytes = 2 * split_bytes(round_up(op.key_width, 32));
  const int value_bytes = 2 * (split_bytes(kChunkRows) + kChunkRows * 4);
  const ChunkArguments arguments{.rule = arguments_for(planner, op.state, 3, op.rate, op.bias),
                                 .key_chunks = planner.scratch<std::byte>(chunks * op.key_heads * key_bytes),
                                 .value_chunks = planner.scratch<std::byte>(chunks * op.value_heads * value_bytes)};
  const auto kernel = [&](std::string name) {
    return delta_kernel(std::move(name), op)
        .constant("kChunkRows", kChunkRows)
        .constant("kKeyChunkBytes", key_bytes)
        .constant("kValueChunkBytes", value_bytes);
  };
  planner.launch(
      kernel("delta_prepare"),
      {.grid = {ceil_div(planner.rows() / runs, kChunkRows), op.key_heads, runs}, .threads = kChunkRows * kChunkRows},
      arguments);
  planner.launch(kernel("delta_chunks").constant("kThreads", kThreads).constant("kStages", kStages),
                 {.grid = {ceil_div(op.value_width, kColumns), op.value_heads, runs},
                  .threads = kThreads,
                  .shared_bytes = kStages * (key_bytes + value_bytes)},
                 arguments);
}

}  // namespace

// As further inputs of the norm, they live as long as the kernel does.
void join_delta_layers(Graph& graph) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!starts_delta_layer(graph, graph.nodes[i])) continue;
    const std::vector<ValueId>& gates = graph.nodes[i + 1].inputs;
    std::vector<ValueId>& inputs = graph.nodes[i + 2].inputs;
    inputs.insert(inputs.end(), {graph.nodes[i].inputs[0], gates[1], gates[2]});
  }
}

void plan_op(Planner& planner, const Convolution& op) {
  if (!is_prompt(planner) && starts_delta_layer(planner.graph, planner.node())) return plan_delta_layer(planner, op);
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
  constexpr int kColumns = kThreads / 8, kLeastChunkedRows = 24;  // of the mean run
  if (is_prompt(planner) && planner.rows() >= kLeastChunkedRows * planner.shape.runs &&
      op.key_width <= kWidestDeltaHead)
    return plan_chunks(planner, op);
  planner.launch(
      delta_kernel("delta_rule", op)
          .constant("kThreads", kThreads)
          .constant("kBatch", is_prompt(planner) ? 16 : kThreads / 32),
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
