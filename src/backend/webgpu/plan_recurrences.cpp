// Plans the ops that keep a state.
#include <algorithm>

#include "backend/recurrence_writer.h"
#include "backend/webgpu/plan.h"
#include "base/format.h"

namespace ingot::webgpu {
namespace {

using enum Recurrence::Array::Home;

constexpr int kColumnThreads = 64;
constexpr int kStateThreads = 256;

Kernel state_kernel(Planner& planner, std::string name, int threads, StateId state) {
  const Place output = planner.output();
  return planner.kernel(std::move(name), threads, output.arena)
      .writes("output", output)
      .constant("WIDTH", output.width)
      .constant("STATE_FLOATS", planner.program.states[state].item_bytes / kWordBytes);
}

void launch_banks(Planner& planner, Kernel& kernel, StateId state, int64_t x, int64_t z = 1) {
  const BankLayout& layout = planner.program.states[state];
  for (int bank = 0; bank < layout.banks(); ++bank) {
    kernel.argument("first_sequence", int64_t{bank} * layout.bank_items).argument("sequences", layout.bank_items);
    kernel.resources = {{Resource::Kind::kStates, state, bank, Access::kWrite}};
    planner.launch(kernel, x, planner.shape.runs, z);
  }
}

constexpr RecurrenceDialect kWgsl = {
    .points = "for (var point = i32(thread); point < {0}; point += i32(THREADS)) {{",
    .sum = "for (var i{0} = 0; i{0} < {1}; i{0}++) {{",
    .index = "let i{0} = {1};",
    .term = "var t{0} = f32({1});",
    .inside = "({0} >= 0 && {0} < {1})",
    .read = "select(0.0, read{1}(work, row, u32({2})), {0})",
    .write = "write{0}(work, row, u32({1}), t{2});",
    .barrier = "storageBarrier();",
    .arithmetic = arithmetic_code,
};

// Defines read and write functions for one array.
void define_array(Planner& planner, Kernel& kernel, const Recurrence::Array& array, int number) {
  const std::string name = formatted("array{}", number);
  if (array.home == kInput) kernel.reads(name, planner.input(array.place));
  if (array.home == kWeight) kernel.vector(name, array.place);
  std::string read, write;
  switch (array.home) {
    case kInput: read = name + "(row, i)"; break;
    case kWeight: read = name + "(i)"; break;
    case kState:
      read = formatted("states[work.state + {} + i]", array.place);
      write = read + " = x;";
      break;
    case kScratch:
      read = formatted("scratch(work.number, {} + i)", array.place);
      write = formatted("set_scratch(work.number, {} + i, x);", array.place);
      break;
    case kOutput:
      read = "output(row, i)";
      write = "set_output(row, i, x);";
      break;
  }
  kernel.add(formatted("fn read{}(work: Work, row: u32, i: u32) -> f32 {{ return {}; }}", number, read))
      .add(formatted("fn write{}(work: Work, row: u32, i: u32, x: f32) {{ {} }}", number, write));
}

}  // namespace

void plan_op(Planner& planner, const Convolution& op) {
  const int chunk = std::max(op.taps, 8);
  Kernel kernel = state_kernel(planner, "convolve", kColumnThreads, op.state);
  kernel.reads("input", planner.input())
      .vector("weight", op.weight)
      .vector("bias", op.bias)
      .expression("epilogue", op.epilogue, planner.inputs(), planner.width())
      .constant("TAPS", op.taps)
      .constant("CHUNK", chunk);
  const int longest = planner.rows() - planner.shape.runs + 1;
  launch_banks(planner, kernel, op.state, divided_up(planner.width(), kColumnThreads), divided_up(longest, chunk));
}

void plan_op(Planner& planner, const DeltaRule& op) {
  Kernel kernel = state_kernel(planner, "delta_rule", kStateThreads, op.state);
  kernel.reads("input", planner.input(0))
      .reads("decays", planner.input(1))
      .reads("strengths", planner.input(2))
      .vector("rate", op.rate)
      .vector("bias", op.bias)
      .constant("KEY_HEADS", op.key_heads)
      .constant("KEY_WIDTH", op.key_width)
      .constant("VALUE_HEADS", op.value_heads)
      .constant("VALUE_WIDTH", op.value_width)
      .constant("OWN", divided_up(op.key_width, 8))
      .flag("TILED", op.tiled);
  launch_banks(planner, kernel, op.state, op.value_heads * divided_up(op.value_width, 32));
}

void plan_op(Planner& planner, const SelectiveScan& op) {
  int own = 16;
  while (op.state_width % own != 0) --own;
  const int heads = planner.input(1).width;
  Kernel kernel = state_kernel(planner, "selective_scan", kColumnThreads, op.state);
  kernel.reads("input", planner.input(0))
      .reads("steps", planner.input(1))
      .reads("entering", planner.input(2))
      .reads("leaving", planner.input(3))
      .reads("output", planner.output())
      .vector("rate", op.rate)
      .flag("RATE_BY_HEAD", planner.graph.weights[op.rate].columns() == heads)
      .constant("HEADS", heads)
      .constant("GROUPS", planner.input(2).width / op.state_width)
      .constant("STATE_WIDTH", op.state_width)
      .constant("OWN", own);
  launch_banks(planner, kernel, op.state, divided_up(planner.width(), kColumnThreads));
}

void plan_op(Planner& planner, const Recurrence& op) {
  const RecurrenceWriter writer(op, kWgsl, kStateThreads);
  Kernel kernel = state_kernel(planner, "written_recurrence", kStateThreads, op.state);
  const Place scratch = planner.scratch(kernel.arena, planner.shape.runs, op.floats_in(kScratch));
  kernel.reads("scratch", scratch)
      .writes("scratch", scratch)
      .reads("output", planner.output())
      .constant("SPLIT_SIZE", writer.split_size())
      .constant("PART_SIZE", writer.part_size());
  for (int number = 0; number < op.arrays.size(); ++number) define_array(planner, kernel, op.arrays[number], number);
  for (const auto& [name, assignments] : {std::pair{"start", &op.start}, {"advance", &op.step}}) {
    kernel.add(formatted("fn {}(work: Work, row: u32) {{\nlet first = work.first;\nlet count = work.count;\n{}}}", name,
                         writer.code_of(*assignments)));
  }
  launch_banks(planner, kernel, op.state, divided_up(writer.split_size(), writer.part_size()));
}

}  // namespace ingot::webgpu
