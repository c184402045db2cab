#include "backend/recurrence_writer.h"

#include <algorithm>
#include <array>

#include "base/format.h"

namespace ingot {
namespace {

std::string filled(std::string_view pattern, const auto&... values) {
  return formatted_from(pattern, std::make_format_args(values...));
}

struct Statements {
  void write_assignment(const Recurrence::Assignment& assignment) {
    const Recurrence::Array& array = op.arrays[assignment.array];
    std::string later = "1", coordinates, element = "0";
    for (int i = assignment.indices.size() - 1; i >= 0; --i) {
      const int index = assignment.indices[i];
      const std::string size = index == split ? "count" : formatted("{}", array.shape[i]);
      const std::string value = formatted("{}point / ({}) % {}", index == split ? "first + " : "", later, size);
      coordinates += filled(dialect.index, index, value) + "\n";
      later += " * " + size;
      element += formatted(" + i{} * {}", index, array.stride(i));
    }
    code += filled(dialect.points, later) + "\n" + coordinates;
    const int value = write_formula(assignment.value);
    code += formatted("{}\n}}\n{}\n", filled(dialect.write, assignment.array, element, value), dialect.barrier);
  }

  std::string read_code(const Formula& read) const {
    const Recurrence::Array& array = op.arrays[read.source];
    std::string inside = "true", element = "0";
    for (size_t i = 0; i < array.shape.size(); ++i) {
      const auto [index, offset] = read.subscripts[i];
      if (index < 0 && (offset < 0 || offset >= array.shape[i])) return "0";
      const std::string coordinate = index < 0 ? formatted("{}", offset) : formatted("(i{} + {})", index, offset);
      inside += " && " + filled(dialect.inside, coordinate, array.shape[i]);
      element += formatted(" + {} * {}", coordinate, array.stride(i));
    }
    return filled(dialect.read, inside, read.source, element);
  }

  int write_term(const std::string& value) {
    code += filled(dialect.term, terms, value) + "\n";
    return terms++;
  }

  // Returns its term.
  int write_formula(const Formula& formula) {
    if (formula.kind == Formula::Kind::kIndex) return write_term(formatted("i{}", formula.source));
    if (formula.kind == Formula::Kind::kRead) return write_term(read_code(formula));
    if (formula.kind == Formula::Kind::kSum) {
      const int total = write_term("0");
      code += filled(dialect.sum, formula.source, op.index_sizes[formula.source]) + "\n";
      const int addend = write_formula(formula.operands[0]);
      code += formatted("t{} += t{};\n}}\n", total, addend);
      return total;
    }
    std::array<int, 3> operands = {-1, -1, -1};
    for (size_t i = 0; i < formula.operands.size(); ++i) operands[i] = write_formula(formula.operands[i]);
    return write_term(dialect.arithmetic({formula.op, operands[0], operands[1], operands[2], -1, formula.constant}));
  }

  const Recurrence& op;
  const RecurrenceDialect& dialect;
  std::optional<int> split;
  std::string code;
  int terms = 0;
};

}  // namespace

RecurrenceWriter::RecurrenceWriter(const Recurrence& op, const RecurrenceDialect& dialect, int threads)
    : op_(op), dialect_(dialect), threads_(threads) {}

int RecurrenceWriter::part_size() const {
  return std::clamp<int64_t>(int64_t{threads_} * split_size() / op_.floats_in(Recurrence::Array::Home::kState), 1,
                             split_size());
}

std::string RecurrenceWriter::code_of(const std::vector<Recurrence::Assignment>& assignments) const {
  Statements statements{op_, dialect_, split_};
  for (const Recurrence::Assignment& assignment : assignments) statements.write_assignment(assignment);
  return statements.code;
}

}  // namespace ingot
