#include "backend/cpu/evaluator.h"

#include <algorithm>

#include "backend/cpu/weights.h"

namespace ingot::cpu {
namespace {

using enum Term::Op;

constexpr int kStripFloats = 512;

// Turns squares and cubes, which activations use, into products: a power is scalar code.
Expression without_small_powers(const Expression& expression) {
  Expression result;
  std::vector<int> moved;
  for (Term term : expression.terms) {
    const Term exponent = term.op == kPower ? expression.terms[term.b] : Term{.op = kInput};
    for (int* operand : {&term.a, &term.b, &term.c}) *operand = *operand < 0 ? -1 : moved[*operand];
    if (exponent.op == kConstant && (exponent.constant == 2 || exponent.constant == 3)) {
      term = {.op = kMultiply, .a = term.a, .b = term.a};
      if (exponent.constant == 3) term.b = result.add(term);
    }
    moved.push_back(result.terms.size());
    result.terms.push_back(term);
  }
  return result;
}

}  // namespace

Evaluator::Evaluator(const std::optional<Expression>& expression, const Resources& resources)
    : kernels_(resources.machine.kernels) {
  for (const Term& term : without_small_powers(expression.value_or(Expression{{{.op = kResult, .index = 0}}})).terms) {
    instructions_.push_back({term, term.op == kVector ? resources.weights.vector(term.index) : std::span<float>()});
  }
}

void Evaluator::run(std::span<const Rows> inputs, const Rows& output, const Region& region,
                    Workspace& workspace) const {
  const int strip_rows = std::max(1, kStripFloats / region.stride);
  const int slot_size = round_up(strip_rows * region.stride, kPadding);
  float* slots = workspace.terms.reserve(instructions_.size() * slot_size);
  workspace.operands.resize(instructions_.size());
  for (Region strip = region; strip.rows.begin < region.rows.end; strip.rows.begin += strip_rows) {
    strip.rows.end = std::min(strip.rows.begin + strip_rows, region.rows.end);
    const Range next_rows{strip.rows.end, std::min(strip.rows.end + strip_rows, region.rows.end)};
    output.prefetch(next_rows, region.columns);
    for (const auto& [term, vector] : instructions_) {
      if (term.op == kInput && inputs[term.index].width == output.width)
        inputs[term.index].prefetch(next_rows, region.columns);
    }
    for (size_t i = 0; i < instructions_.size(); ++i) {
      workspace.operands[i] =
          compute(instructions_[i], inputs, output.width, strip, workspace.operands, slots + i * slot_size);
    }
    kernels_.copy(workspace.operands.back(), strip.stride, strip.rows.size(), strip.columns.size(),
                  output[strip.rows.begin] + strip.columns.begin, output.stride);
    if (strip.results != nullptr) strip.results += strip_rows * strip.stride;
  }
}

// Returns where the term's values are: in `slot`, unless they are already somewhere in that shape.
const float* Evaluator::compute(const Instruction& instruction, std::span<const Rows> inputs, int width,
                                const Region& strip, std::span<const float* const> earlier, float* slot) const {
  const auto& [term, vector] = instruction;
  const int rows = strip.rows.size(), columns = strip.columns.size();
  const std::span<float> out(slot, (rows - 1) * strip.stride + columns);
  switch (term.op) {
    case kResult: return strip.results + term.index * strip.result_size;
    case kConstant: std::ranges::fill(out, term.constant); break;
    case kVector:
      for (int done = 0, count = 0; done < columns; done += count) {
        const int first = (strip.columns.begin + done) % vector.size();
        count = std::min<int>(columns - done, vector.size() - first);
        kernels_.copy(&vector[first], 0, rows, count, slot + done, strip.stride);
      }
      break;
    case kInput:
      if (const Rows& input = inputs[term.index]; input.width == width) {
        kernels_.copy(input[strip.rows.begin] + strip.columns.begin, input.stride, rows, columns, slot, strip.stride);
      } else {
        const int spread = width / input.width;
        for (int row = 0; row < rows; ++row) {
          for (int done = 0, count = 0; done < columns; done += count) {
            const int column = strip.columns.begin + done;
            count = std::min(columns - done, spread - column % spread);
            std::fill_n(slot + row * strip.stride + done, count, input[strip.rows.begin + row][column / spread]);
          }
        }
      }
      break;
    default:
      const auto operand = [&](int index) { return index < 0 ? nullptr : earlier[index]; };
      kernels_.apply(term.op, operand(term.a), operand(term.b), operand(term.c), out);
  }
  return slot;
}

}  // namespace ingot::cpu
