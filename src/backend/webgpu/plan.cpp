// The planner, the draws, and the ops that take one row at a time.
#include "backend/webgpu/plan.h"

#include <algorithm>
#include <bit>

#include "backend/webgpu/wgsl.h"
#include "base/format.h"

namespace ingot::webgpu {
namespace {

constexpr int kElementThreads = 128;
constexpr int kDrawThreads = 256, kDrawBlock = 16;

std::string element_code(std::string_view body) {
  return formatted("fn element(row: u32, column: u32, results: vec4f) -> f32 {{ {} }}", body);
}

void plan_op(Planner& planner, const Embed& op) {
  constexpr int kThreads = 64;
  const MatrixLayout& table = planner.program.matrices.at(op.table);
  const Place output = planner.output(0, 0);
  Kernel kernel = planner.kernel("embed", kThreads, output.arena);
  kernel.writes("output", output)
      .constant("WIDTH", output.width)
      .flag("BY_TOKEN", op.index == Embed::Index::kToken)
      .constant("AXIS", op.axis)
      .real("SCALE", op.scale)
      .add(formatted("const EMBEDDED = {}; const LAST_DRAWN = {};", Row::kEmbedded, Row::kLastDrawn));
  table.format.describe(kernel, 0);
  for (int part = 0; part < table.parts(); ++part) {
    kernel.argument("first_entry", part * table.part_grains).argument("entries", table.part_grains);
    kernel.resources = {{Resource::Kind::kMatrix, op.table, part}, {Resource::Kind::kLastDrawn}};
    planner.launch(kernel, divided_up(output.width, kThreads * kUnitWeights), planner.rows());
  }
}

void plan_op(Planner& planner, const Compute& op) {
  Kernel kernel = planner.elementwise(planner.output());
  kernel.expression("element", op.expression, planner.inputs(), planner.width());
  planner.launch(std::move(kernel), op.expression.reduces() ? 1 : divided_up(planner.width(), kElementThreads),
                 planner.rows());
}

void plan_op(Planner& planner, const Norm& op) {
  planner.launch_preparation(planner.input(), op.normalization.group, {op.normalization}, op.epilogue,
                             planner.output());
}

void plan_op(Planner& planner, const Rope& op) {
  planner.launch_preparation(planner.input(), op.rotation.head_width, {{}, op.rotation}, {}, planner.output());
}

void plan_op(Planner& planner, const SelectRows& /*op*/) {
  if (planner.shape.outputs == planner.shape.rows) return planner.alias(planner.input());
  planner.launch_elementwise(planner.elementwise(planner.output())
                                 .reads("input", planner.input())
                                 .argument("selection_at", planner.shape.selection_at())
                                 .add(element_code("return input(described[given.selection_at + row], column);")));
}

void plan_op(Planner& planner, const Gather& op) {
  Kernel kernel = planner.elementwise(planner.output());
  kernel.hold(std::vector<uint32_t>(op.columns.begin(), op.columns.end()));
  std::string body = "let at = constants[column / 4][column % 4];";
  for (int first = 0; const Place& input : planner.inputs()) {
    kernel.reads(formatted("input{}", first), input);
    body += formatted("\n  if (at < {0} + {1}) {{ return input{0}(row, at - {0}); }}", first, input.width);
    first += input.width;
  }
  planner.launch_elementwise(kernel.add(element_code(body + " return 0;")));
}

void plan_op(Planner& planner, const ChooseAdapters& /*op*/) {
  planner.launch_elementwise(planner.elementwise(planner.output(0, 0))
                                 .argument("adapters_at", planner.shape.adapters_at())
                                 .add(element_code("return described_at(given.adapters_at + row * WIDTH + column);")));
}

void plan_op(Planner& planner, const Route& op) {
  constexpr int kThreads = 128;
  const Place output = planner.output();
  planner.launch(planner.kernel("route", kThreads, output.arena)
                     .reads("input", planner.input())
                     .writes("output", output)
                     .vector("selection_bias", op.selection_bias)
                     .vector("gain", op.gains, 1)
                     .constant("EXPERTS", planner.input().width)
                     .constant("CHOICES", op.count)
                     .constant("GROUPS", op.groups)
                     .constant("GROUPS_KEPT", op.groups_kept)
                     .flag("SIGMOID", op.scoring == Route::Scoring::kSigmoid)
                     .flag("NORMALIZED", op.normalized)
                     .real("EPSILON", op.epsilon),
                 planner.rows());
}

}  // namespace

bool Plan::fits(const Capabilities& device) const {
  return std::ranges::max(arena_words) * kWordBytes <= device.binding_bytes &&
         std::ranges::all_of(launches,
                             [](const Launch& launch) { return std::ranges::max(launch.groups) <= kMostGroups; });
}

Plan plan_pass(const Program& program, const PassShape& shape) { return Planner(program, shape).plan(); }

Plan Planner::plan() && {
  places_.resize(graph.values.size());
  for (const Node& node : graph.nodes) {
    node_ = &node;
    scratches_ = 0;
    if (rows() > 0) std::visit([&](const auto& op) { plan_op(*this, op); }, node.op);
  }
  node_ = nullptr;
  plan_.output = places_[graph.output];
  if (graph.hidden) plan_.hidden = places_[*graph.hidden];
  if (shape.draws > 0) plan_draws();
  return std::move(plan_);
}

void Planner::plan_draws() {
  constexpr int kBlockThreads = 64;
  const Place logits = plan_.output;
  const Place blocks = scratch(1 - logits.arena, 4 * shape.draws, divided_up(logits.width, kDrawBlock));
  plan_.tokens = scratch(logits.arena, 1, shape.draws);
  const auto drawing = [&](std::string name, int threads, int arena) {
    return kernel(std::move(name), threads, arena)
        .reads("logits", logits)
        .constant("VOCABULARY", logits.width)
        .constant("DRAW_WORDS", kDrawWords)
        .argument("draws_at", shape.draws_at());
  };
  launch(drawing("draw_blocks", kBlockThreads, blocks.arena).writes("output", blocks),
         divided_up(blocks.width, kBlockThreads), shape.draws);
  Kernel last = drawing("draw_token", kDrawThreads, logits.arena);
  last.reads("blocks", blocks)
      .constant("BLOCK_STRIDE", blocks.stride())
      .constant("ROUNDS", divided_up(blocks.width, 4 * kDrawThreads))
      .argument("tokens_at", plan_.tokens.at)
      .add(formatted("const NO_TOKEN = {};", kNoToken));
  last.resources = {{.kind = Resource::Kind::kLastDrawn, .access = Access::kWrite}};
  launch(std::move(last), shape.draws);
}

std::vector<Place> Planner::inputs() const {
  std::vector<Place> places(node_->inputs.size());
  for (size_t i = 0; i < places.size(); ++i) places[i] = input(i);
  return places;
}

// What has one key and one size shares its memory.
int64_t Planner::allocate(int arena, int64_t words, int key) {
  const auto [found, is_new] = allocations_.try_emplace({arena, words, key}, plan_.arena_words[arena]);
  if (is_new) plan_.arena_words[arena] += padded(words, kConstantWords);
  return found->second;
}

Place Planner::output(int index, std::optional<int> arena) {
  if (!arena) arena = node_->inputs.empty() ? 0 : 1 - input().arena;
  const int buffer = program.buffers.buffer_of[node_->outputs[index]];
  const int64_t at = allocate(*arena, rows() * padded(program.buffers.buffers[buffer].width, 4), buffer);
  return places_[node_->outputs[index]] = {*arena, at, width(index)};
}

Place Planner::scratch(int arena, int64_t rows, int width) {
  return {arena, allocate(arena, rows * padded(width, 4), -++scratches_), width};
}

Kernel Planner::kernel(std::string name, int threads, int arena) const {
  Kernel made(graph, std::move(name), threads, arena);
  made.flag("SUBGROUPS", device.subgroups).constant("ROW_WORDS", kRowWords).argument("runs_at", shape.runs_at());
  return made;
}

Kernel Planner::elementwise(const Place& output) const {
  return kernel("compute", kElementThreads, output.arena).writes("output", output).constant("WIDTH", output.width);
}

void Planner::launch(Kernel kernel, int64_t x, int64_t y, int64_t z) {
  plan_.launches.push_back({std::move(kernel), {x, y, z}, node_});
}

void Planner::launch_elementwise(Kernel kernel) {
  launch(std::move(kernel), divided_up(width(), kElementThreads), rows());
}

void Planner::prepare(Kernel& kernel, const std::string& name, const Place& value, int width,
                      const Attention::Preparation& preparation) const {
  const auto& [norm, rotation] = preparation;
  if (norm) kernel.vector(name + "_gain", norm->gain, 1).vector(name + "_bias", norm->bias);
  if (rotation) kernel.argument(name + "_turns_at", shape.turns_at(program, *rotation));
  kernel.reads(name, value)
      .add("#include heads")
      .set("N", name)
      .set("HEAD_WIDTH", width)
      .set("HAS_NORM", norm.has_value())
      .set("CENTERED", norm && norm->centered)
      .set("EPSILON", literal(norm ? norm->epsilon : 0))
      .set("PAIRS", rotation ? rotation->frequencies.size() : 0)
      .set("INTERLEAVED", rotation && rotation->interleaved ? "true" : "false")
      .add("#repeat preparation");
}

void Planner::launch_preparation(const Place& value, int width, const Attention::Preparation& preparation,
                                 const std::optional<Expression>& epilogue, const Place& output) {
  Kernel made = kernel("prepare", std::clamp<int>(std::bit_ceil<unsigned>(width), 32, 256), output.arena);
  prepare(made, "input", value, width, preparation);
  made.writes("output", output)
      .constant("MOST_GROUPS", kMostGroups)
      .constant("COLUMNS", width)
      .constant("HEADS", value.width / width)
      .expression("epilogue", epilogue, inputs(), output.width);
  launch(std::move(made), std::min(kMostGroups, value.width / width), rows());
}

}  // namespace ingot::webgpu
