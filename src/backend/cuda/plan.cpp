#include "backend/cuda/plan.h"

#include <algorithm>

#include "backend/cuda/packing.h"
#include "base/overloaded.h"

namespace ingot::cuda {
namespace {

constexpr int kThreads = 256;            // of kernels whose blocks could have any size
constexpr int kWidestHeldRow = 1 << 17;  // a block holds a norm's group, or a product's input, in its registers

int held_width(const Graph& graph, const Op& op) {
  const auto columns = [&](WeightId id) { return static_cast<int>(graph.weights[id].columns()); };
  return std::visit(Overloaded{[](const Norm& norm) { return norm.normalization.group; },
                               [&](const Linear& linear) { return columns(linear.segments[0].weight); },
                               [&](const HeadLinear& linear) { return columns(linear.weight); },
                               [&](const Experts& experts) {
                                 return std::max(columns(experts.up[0].weight), columns(experts.down.weight));
                               },
                               [](const auto& /*op*/) { return 0; }},
                    op);
}

Graph fused(Graph graph, ExpertNorms& expert_norms) {
  for (const Node& node : graph.nodes) {
    if (const int width = held_width(graph, node.op); width > kWidestHeldRow) {
      fail("the op '{}' reads {} columns at once, and CUDA takes {}: use --device cpu", op_name(node.op), width,
           kWidestHeldRow);
    }
  }
  fuse(graph, &expert_norms);
  join_delta_layers(graph);
  return graph;
}

// A power of two, for a block that passes over `width` columns.
int threads_for(int width) { return std::clamp<int>(std::bit_ceil(static_cast<unsigned>(width)) / 4, 32, 1024); }

void plan_op(Planner& planner, const Embed& op) {
  const Tensor& table = planner.graph.weights[op.table];
  const int width = table.columns();
  planner.launch(Kernel("embed")
                     .define("#include \"tiles.cuh\"\nusing Format = " + TileFormat(*table.type, width).name() + ";")
                     .constant("kWidth", width)
                     .constant("kByToken", op.index == Embed::Index::kToken)
                     .constant("kAxis", op.axis)
                     .constant("kScale", op.scale),
                 {.grid = {planner.rows(), ceil_div(width, kThreads / 32 * kBlockColumns), 1}, .threads = kThreads},
                 EmbedArguments{.rows = planner.described(),
                                .last_drawn = planner.addresses.last_drawn,
                                .table = planner.program.weights.matrix(op.table),
                                .output = planner.output()});
}

void plan_op(Planner& planner, const Compute& op) {
  const int width = planner.width(planner.node().outputs[0]), threads = threads_for(width);
  planner.launch(
      Kernel("compute")
          .constant("kWidth", width)
          .constant("kThreads", threads)
          .expression("Formula", planner.graph, planner.node(), op.expression),
      {.grid = {planner.rows(), op.expression.reduces() ? 1 : ceil_div(width, 2 * threads), 1}, .threads = threads},
      RowArguments{.output = planner.output(), .operands = planner.operands(op.expression)});
}

void plan_op(Planner& planner, const Norm& op) {
  const int width = planner.width(planner.node().outputs[0]), group = op.normalization.group,
            threads = threads_for(group);
  planner.launch(Kernel("normalize")
                     .constant("kWidth", width)
                     .constant("kGroup", group)
                     .constant("kThreads", threads)
                     .norm("Norm", planner.graph, op.normalization)
                     .expression("Epilogue", planner.graph, planner.node(), op.epilogue),
                 {.grid = {planner.rows(), width / group, 1}, .threads = threads},
                 RowArguments{.x = planner.input(0),
                              .norm = planner.program.weights.norm(op.normalization),
                              .output = planner.output(),
                              .operands = planner.operands(op.epilogue)});
}

void plan_op(Planner& planner, const Rope& op) {
  planner.launch(Kernel("rope")
                     .constant("kHeadWidth", op.rotation.head_width)
                     .constant("kHeads", planner.width(planner.node().outputs[0]) / op.rotation.head_width)
                     .rotation("Rotation", op.rotation),
                 {.grid = {planner.rows(), 1, 1}, .threads = kThreads},
                 RopeArguments{.rows = planner.described(),
                               .x = planner.input(0),
                               .vectors = {.turns = planner.program.weights.turns(op.rotation)},
                               .output = planner.output()});
}

void plan_op(Planner& planner, const SelectRows& /*op*/) {
  if (planner.input(0) == planner.output()) return;
  planner.launch(Kernel("select_rows").constant("kWidth", planner.width(planner.node().outputs[0])),
                 {.grid = {planner.rows(), 1, 1}, .threads = kThreads},
                 SelectArguments{.rows = planner.described<int>(planner.shape.selection_at()),
                                 .x = planner.input(0),
                                 .output = planner.output()});
}

void plan_op(Planner& planner, const Gather& op) {
  const std::vector<ValueId>& inputs = planner.node().inputs;
  Expression reads;
  std::string code = "inline float read(const Operands& operands, i64 row, int column) {\n";
  for (int i = 0; i < inputs.size(); ++i) {
    reads.add({.op = Term::Op::kInput, .index = i});
    code += formatted("if (column < {0}) return operands.at[{1}][row * {0} + column];\ncolumn -= {0};\n",
                      planner.width(inputs[i]), i);
  }
  const int width = op.columns.size();
  planner.launch(Kernel("gather").constant("kWidth", width).define(code + "return 0;\n}"),
                 {.grid = {planner.rows(), ceil_div(width, kThreads), 1}, .threads = kThreads},
                 GatherArguments{.columns = planner.program.weights.columns(op),
                                 .output = planner.output(),
                                 .operands = planner.operands(reads)});
}

void plan_op(Planner& planner, const ChooseAdapters& op) {
  planner.launch(
      Kernel("choose_adapters").constant("kChoices", op.count),
      {.grid = {planner.shape.runs, 1, 1}, .threads = kThreads},
      RecurrenceArguments{.runs = planner.described<RunData>(planner.shape.runs_at()), .output = planner.output()});
}

}  // namespace

Program::Program(Graph unfused, const Target& gpu, CacheType cache_type)
    : graph(fused(std::move(unfused), expert_norms)),
      target(gpu),
      buffers(plan_buffers(graph)),
      page_layout(graph, cache_type),
      weights(graph) {}

Planner::Planner(const Program& planned, const PassShape& pass_shape, const Addresses& where)
    : program(planned), graph(planned.graph), shape(pass_shape), addresses(where) {
  std::vector<float*> buffers;
  buffers.reserve(program.buffers.buffers.size());
  for (const Value& buffer : program.buffers.buffers) {
    buffers.push_back(scratch<float>(int64_t{buffer.width} * (buffer.selected ? shape.outputs : shape.rows)));
  }
  for (const int buffer : program.buffers.buffer_of) values_.push_back(buffer < 0 ? nullptr : buffers[buffer]);
}

Plan Planner::plan() && {
  const int64_t scratch_begin = scratch_end_;
  for (node_ = graph.nodes.data(); node_ != std::to_address(graph.nodes.end()); ++node_) {
    const Node& node = *node_;
    scratch_end_ = scratch_begin;
    if (std::holds_alternative<SelectRows>(node.op) && shape.outputs == shape.rows) values_[node.outputs[0]] = input(0);
    if (rows() > 0) std::visit([&](const auto& op) { plan_op(*this, op); }, node.op);
  }
  node_ = nullptr;
  plan_.output = values_[graph.output];
  if (graph.hidden) plan_.hidden = values_[*graph.hidden];
  if (shape.draws > 0) plan_draws();
  return std::move(plan_);
}

void Planner::plan_draws() {
  const DrawArguments arguments{.draws = described<DrawData>(shape.draws_at()),
                                .logits = plan_.output,
                                .summaries = scratch<SliceSummary>(int64_t{shape.draws} * kDrawSlices)};
  launch(Kernel("draw_slices").constant("kVocabulary", graph.output_width()),
         {.grid = {shape.draws, kDrawSlices / (kThreads / 32), 1}, .threads = kThreads}, arguments);
  launch(Kernel("draw_token").constant("kVocabulary", graph.output_width()).constant("kNoToken", kNoToken),
         {.grid = {shape.draws, 1, 1}, .threads = kDrawSlices}, arguments);
}

Operands Planner::operands(const std::optional<Expression>& expression) const {
  Operands operands{};
  std::ranges::transform(operand_terms(expression), operands.at, [&](const Term& term) -> const float* {
    return term.op == Term::Op::kVector ? program.weights.vector(term.index) : input(term.index);
  });
  return operands;
}

int* Planner::arrivals(int64_t count) {
  plan_.arrival_bytes = std::max<int64_t>(plan_.arrival_bytes, count * sizeof(int));
  return addresses.arrivals;
}

int Planner::choose(const std::string& product, const std::vector<std::string>& names) {
  if (names.size() > 1) plan_.candidates.try_emplace(product, names);
  const auto choice = program.choices.find(product);
  const auto name = choice == program.choices.end() ? names.end() : std::ranges::find(names, choice->second);
  return name == names.end() ? 0 : name - names.begin();
}

std::vector<PassShape> usual_shapes(int longest_prompt) {
  const auto prompt = [](int rows) {
    return PassShape{
        .kind = Run::Kind::kPrompt, .rows = rows, .outputs = 1, .query_tiles = ceil_div(rows, kPromptTileRows)};
  };
  return {{.rows = 1, .outputs = 1, .draws = 1},
          {.rows = 1, .spans = 4},
          {.rows = 2, .outputs = 2, .draws = 2},
          {.rows = 16, .outputs = 16},
          {.rows = 32, .outputs = 32, .spans = 64},
          prompt(2),
          prompt(longest_prompt)};
}

Plan plan_pass(const Program& program, const PassShape& shape, const Addresses& addresses) {
  return Planner(program, shape, addresses).plan();
}

}  // namespace ingot::cuda
