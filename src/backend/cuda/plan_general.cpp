// Plans the two ops that serve unusual models: general attention, and a recurrence that the model writes for itself.
#include <algorithm>

#include "backend/cuda/plan.h"
#include "backend/recurrence_writer.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

using enum Recurrence::Array::Home;

constexpr int kAttentionWarps = 4;
constexpr int kRecurrenceThreads = 256;

constexpr RecurrenceDialect kCuda = {
    .points = "for (int point = threadIdx.x; point < {0}; point += blockDim.x) {{",
    .sum = "for (int i{0} = 0; i{0} < {1}; ++i{0}) {{",
    .index = "const int i{0} = {1};",
    .term = "float t{0} = {1};",
    .inside = "static_cast<u32>({0}) < {1}U",
    .read = "{0} ? array{1}(row)[{2}] : 0.0F",
    .write = "array{0}(row)[{1}] = t{2};",
    .barrier = "__syncthreads();",
    .arithmetic = arithmetic_code,
};

// The struct that kernels/written_recurrence.cu runs.
std::string program_code(const Recurrence& op, const RecurrenceWriter& writer) {
  std::string code =
      "struct Program {\nconst Operands& operands;\nfloat *state, *scratch, *output;\nint first, count;\n";
  for (int number = 0, operands = 0; const Recurrence::Array& array : op.arrays) {
    std::string base;
    switch (array.home) {
      case kInput: base = formatted("operands.at[{}] + row * {}", operands++, array.size()); break;
      case kWeight: base = formatted("operands.at[{}]", operands++); break;
      case kState: base = formatted("state + {}", array.place); break;
      case kScratch: base = formatted("scratch + {}", array.place); break;
      case kOutput: base = formatted("output + row * {}", array.size()); break;
    }
    code += formatted("auto* array{}(i64 row) const {{ return {}; }}\n", number++, base);
  }
  return code + formatted("void start(i64 row) const {{\n{}}}\nvoid step(i64 row) const {{\n{}}}\n}};",
                          writer.code_of(op.start), writer.code_of(op.step));
}

}  // namespace

void plan_op(Planner& planner, const Recurrence& op) {
  WrittenRecurrenceArguments arguments{.runs = planner.described<RunData>(planner.shape.runs_at()),
                                       .state_offset = planner.program.page_layout.state_offsets[op.state],
                                       .scratch = planner.scratch<float>(planner.shape.runs * op.floats_in(kScratch)),
                                       .output = planner.output()};
  for (int operands = 0; const Recurrence::Array& array : op.arrays) {
    if (array.home != kInput && array.home != kWeight) continue;
    if (operands == kMaxOperands) fail("CUDA's recurrences read at most {} arrays: use --device cpu", kMaxOperands);
    arguments.operands.at[operands++] =
        array.home == kInput ? planner.input(array.place) : planner.program.weights.vector(array.place);
  }
  const RecurrenceWriter writer(op, kCuda, kRecurrenceThreads);
  const int split_size = writer.split_size(), part_size = writer.part_size();
  planner.launch(Kernel("written_recurrence")
                     .constant("kThreads", kRecurrenceThreads)
                     .constant("kSplitSize", split_size)
                     .constant("kPartSize", part_size)
                     .constant("kScratch", static_cast<int>(op.floats_in(kScratch)))
                     .define(program_code(op, writer)),
                 {.grid = {ceil_div(split_size, part_size), planner.shape.runs, 1}, .threads = kRecurrenceThreads},
                 arguments);
}

void plan_op(Planner& planner, const GeneralAttention& op) {
  const CacheSlot& slot = planner.graph.caches[op.cache];
  const bool tagged = planner.node().inputs.size() > 3;
  Kernel kernel("general_attention");
  kernel.constant("kWarps", kAttentionWarps)
      .constant("kHeads", op.heads)
      .constant("kKeyHeads", slot.heads)
      .constant("kKeyWidth", slot.key_width - (tagged ? 1 : 0))
      .constant("kValueWidth", slot.value_width)
      .constant("kTagged", tagged)
      .constant("kSlotWindow", slot.window)
      .constant("kWindow", op.window)
      .constant("kAnchors", op.anchors)
      .constant("kPageTable", slot.page_table)
      .constant("kPageTokens", kPageTokens)
      .constant("kScale", op.scale)
      .constant("kCapped", op.soft_cap > 0)
      .constant("kSoftCap", op.soft_cap > 0 ? op.soft_cap : 1.0F);
  const auto table = [&](std::string_view name, const std::optional<GeneralAttention::Table>& given) {
    kernel.define(formatted("struct {} {{", name))
        .constant("kRows", given ? given->rows : 0)
        .constant("kWidth", given ? given->width : 0)
        .define("};");
    return given ? planner.program.weights.vector(given->weight) : nullptr;
  };
  const GeneralAttentionArguments arguments{.rows = planner.described(),
                                            .queries = planner.input(0),
                                            .keys = planner.input(1),
                                            .values = planner.input(2),
                                            .tags = tagged ? planner.input(3) : nullptr,
                                            .bias_table = table("BiasTable", op.bias),
                                            .key_table = table("KeyTable", op.keys),
                                            .value_table = table("ValueTable", op.values),
                                            .output = planner.output(),
                                            .page_offset = planner.program.page_layout.offsets[op.cache]};
  planner.launch(Kernel(kernel).constant("kStores", true),
                 {.grid = {planner.rows(), slot.heads, 1}, .threads = kAttentionWarps * 32}, arguments);
  planner.launch(kernel.constant("kStores", false),
                 {.grid = {planner.rows(), op.heads, 1},
                  .threads = kAttentionWarps * 32,
                  .shared_bytes = kAttentionWarps * round_up(slot.value_width, 32) * 4},
                 arguments);
}

}  // namespace ingot::cuda
