// Plans the two ops that serve unusual models: general attention, and a recurrence that the model writes for itself.
#include <algorithm>

#include "backend/cuda/plan.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

using enum Recurrence::Array::Home;

constexpr int kAttentionWarps = 4;
constexpr int kRecurrenceThreads = 256;

// Writes the struct that kernels/written_recurrence.cu runs. Index n is the variable in, and term n is tn.
class ProgramWriter {
 public:
  ProgramWriter(const Recurrence& op, std::optional<int> split) : op_(op), split_(split) {
    for (int operands = 0; const Recurrence::Array& array : op.arrays) {
      switch (array.home) {
        case kInput: bases_.push_back(formatted("(operands.at[{}] + row * {})", operands++, array.size())); break;
        case kWeight: bases_.push_back(formatted("operands.at[{}]", operands++)); break;
        case kState: bases_.push_back(formatted("(state + {})", array.place)); break;
        case kScratch: bases_.push_back(formatted("(scratch + {})", array.place)); break;
        case kOutput: bases_.push_back(formatted("(output + row * {})", array.size())); break;
      }
    }
  }

  std::string write() && {
    code_ = "struct Program {\nconst Operands& operands;\nfloat *state, *scratch, *output;\nint first, count;\n";
    for (const auto& [name, assignments] : {std::pair{"start", &op_.start}, {"step", &op_.step}}) {
      code_ += formatted("void {}(i64 row) const {{\n", name);
      for (const Recurrence::Assignment& assignment : *assignments) write_assignment(assignment);
      code_ += "}\n";
    }
    return code_ + "};";
  }

 private:
  void write_assignment(const Recurrence::Assignment& assignment) {
    const Recurrence::Array& array = op_.arrays[assignment.array];
    std::string later = "1", coordinates, element = "0";
    for (int i = assignment.indices.size() - 1; i >= 0; --i) {
      const int index = assignment.indices[i];
      const std::string size = index == split_ ? "count" : formatted("{}", array.shape[i]);
      coordinates +=
          formatted("const int i{} = {}point / ({}) % {};\n", index, index == split_ ? "first + " : "", later, size);
      later += " * " + size;
      element += formatted(" + i{} * {}", index, array.stride(i));
    }
    code_ += formatted("for (int point = threadIdx.x; point < {}; point += blockDim.x) {{\n{}", later, coordinates);
    const int value = write_formula(assignment.value);
    code_ += formatted("{}[{}] = t{};\n}}\n__syncthreads();\n", bases_[assignment.array], element, value);
  }

  std::string read_code(const Formula& read) const {
    const Recurrence::Array& array = op_.arrays[read.source];
    std::string inside = "true", element = "0";
    for (size_t i = 0; i < array.shape.size(); ++i) {
      const auto [index, offset] = read.subscripts[i];
      if (index < 0 && offset >= array.shape[i]) return "0";
      const std::string coordinate = index < 0 ? formatted("{}", offset) : formatted("(i{} + {})", index, offset);
      inside += formatted(" && static_cast<u32>({}) < {}U", coordinate, array.shape[i]);
      element += formatted(" + {} * {}", coordinate, array.stride(i));
    }
    return formatted("{} ? {}[{}] : 0.0F", inside, bases_[read.source], element);
  }

  int write_term(const std::string& value) {
    code_ += formatted("float t{} = {};\n", terms_, value);
    return terms_++;
  }

  // Returns its term.
  int write_formula(const Formula& formula) {
    if (formula.kind == Formula::Kind::kIndex) return write_term(formatted("i{}", formula.source));
    if (formula.kind == Formula::Kind::kRead) return write_term(read_code(formula));
    if (formula.kind == Formula::Kind::kSum) {
      const int total = write_term("0");
      code_ +=
          formatted("for (int i{0} = 0; i{0} < {1}; ++i{0}) {{\n", formula.source, op_.index_sizes[formula.source]);
      const int addend = write_formula(formula.operands[0]);
      code_ += formatted("t{} += t{};\n}}\n", total, addend);
      return total;
    }
    std::array<int, 3> operands = {-1, -1, -1};
    for (size_t i = 0; i < formula.operands.size(); ++i) operands[i] = write_formula(formula.operands[i]);
    return write_term(arithmetic_code({formula.op, operands[0], operands[1], operands[2], -1, formula.constant}));
  }

  const Recurrence& op_;
  std::optional<int> split_;
  std::vector<std::string> bases_;  // by array
  std::string code_;
  int terms_ = 0;
};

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
  // A block takes enough values of the independent index to give each thread an element of the state.
  const std::optional<int> split = op.independent_index();
  const int split_size = split ? op.index_sizes[*split] : 1;
  const int part_size =
      std::clamp<int64_t>(int64_t{kRecurrenceThreads} * split_size / op.floats_in(kState), 1, split_size);
  planner.launch(Kernel("written_recurrence")
                     .constant("kThreads", kRecurrenceThreads)
                     .constant("kSplitSize", split_size)
                     .constant("kPartSize", part_size)
                     .constant("kScratch", static_cast<int>(op.floats_in(kScratch)))
                     .define(ProgramWriter(op, split).write()),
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
