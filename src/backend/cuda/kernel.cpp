#include "backend/cuda/kernel.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/arguments.cuh"
#include "base/error.h"

namespace ingot::cuda {
namespace {

using enum Term::Op;

std::string literal(float value) {
  return formatted("__builtin_bit_cast(float, {:#x}U) /* {} */", std::bit_cast<uint32_t>(value), value);
}

std::string_view pattern_of(Term::Op op) {
  switch (op) {
    case kNegate: return "-t{0}";
    case kAbs: return "fabsf(t{0})";
    case kExp: return "expf(t{0})";
    case kLog: return "logf(t{0})";
    case kSqrt: return "sqrtf(t{0})";
    case kTanh: return "tanhf(t{0})";
    case kErf: return "erff(t{0})";
    case kSigmoid: return "sigmoid(t{0})";
    case kSoftplus: return "softplus(t{0})";
    case kAdd: return "t{0} + t{1}";
    case kSubtract: return "t{0} - t{1}";
    case kMultiply: return "t{0} * t{1}";
    case kDivide: return "t{0} / t{1}";
    case kPower: return "powf(t{0}, t{1})";
    case kMax: return "maximum(t{0}, t{1})";
    case kMin: return "minimum(t{0}, t{1})";
    case kWhere: return "t{0} > 0 ? t{1} : t{2}";
    case kConstant:
    case kInput:
    case kResult:
    case kVector:
    case kRowSum:
    case kRowMax: break;
  }
  return {};
}

// An input that is narrower than the row is spread, and a vector is repeated.
std::string operand_index(const Graph& graph, const Node& node, const Term& term) {
  if (term.op == kVector) return formatted("column % {}", graph.weights[term.index].columns());
  const int width = graph.values[node.inputs[term.index]].width;
  return formatted("row * {} + column / {}", width, graph.values[node.outputs[0]].width / width);
}

}  // namespace

std::string arithmetic_code(const Term& term) {
  if (term.op == kConstant) return literal(term.constant);
  return formatted_from(pattern_of(term.op), std::make_format_args(term.a, term.b, term.c));
}

std::vector<Term> operand_terms(const std::optional<Expression>& expression) {
  if (!expression) return {};
  std::vector<Term> terms = expression->terms;
  std::erase_if(terms, [](const Term& term) { return term.op != kInput && term.op != kVector; });
  if (terms.size() > kMaxOperands) {
    fail("an expression reads {} inputs and vectors, and CUDA takes {}: use --device cpu", terms.size(), kMaxOperands);
  }
  return terms;
}

std::string Kernel::source() const {
  return formatted("#include \"common.cuh\"\n{}#include \"{}.cu\"\n", definitions_, name_);
}

Kernel& Kernel::define(std::string_view code) {
  definitions_.append(code).push_back('\n');
  return *this;
}

Kernel& Kernel::constant(std::string_view name, int value) {
  return define(formatted("static constexpr int {} = {};", name, value));
}

Kernel& Kernel::constant(std::string_view name, bool value) {
  return define(formatted("static constexpr bool {} = {};", name, value));
}

Kernel& Kernel::constant(std::string_view name, float value) {
  return define(formatted("static constexpr float {} = {};", name, literal(value)));
}

Kernel& Kernel::norm(std::string_view name, const Graph& graph, const std::optional<Normalization>& norm) {
  const Normalization fields = norm.value_or(Normalization{});
  const auto width = [&](std::optional<WeightId> id) {
    return id ? static_cast<int>(graph.weights[*id].columns()) : 1;
  };
  return define(formatted("struct {} {{", name))
      .constant("kPresent", norm.has_value())
      .constant("kCentered", fields.centered)
      .constant("kEpsilon", fields.epsilon)
      .constant("kGain", fields.gain.has_value())
      .constant("kGainWidth", width(fields.gain))
      .constant("kBias", fields.bias.has_value())
      .constant("kBiasWidth", width(fields.bias))
      .define("};");
}

Kernel& Kernel::rotation(std::string_view name, const std::optional<Rotation>& rotation) {
  return define(formatted("struct {} {{", name))
      .constant("kPairs", rotation ? static_cast<int>(rotation->frequencies.size()) : 0)
      .constant("kInterleaved", rotation && rotation->interleaved)
      .constant("kAxes", rotation && !rotation->axes.empty())
      .constant("kScale", rotation ? rotation->scale : 1)
      .define("};");
}

// A reduction's value arrives as a result, and evaluate(values, results, i) is what reduction i adds up.
Kernel& Kernel::expression(std::string_view name, const Graph& graph, const Node& node,
                           const std::optional<Expression>& expression) {
  const std::vector<Term> terms = expression ? expression->terms : std::vector<Term>{{.op = kResult, .index = 0}};
  std::string loads, body, sums;
  int operands = 0, reductions = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Term& term = terms[i];
    std::string value = arithmetic_code(term);
    if (term.op == kResult) value = formatted("results[{}]", term.index);
    if (term.op == kInput || term.op == kVector) {
      value = formatted("values[{}]", operands);
      loads += formatted("  {} = operands.at[{}][{}];\n", value, operands++, operand_index(graph, node, term));
    }
    if (term.op == kRowSum || term.op == kRowMax) {
      body += formatted("  if (reduction == {}) return t{};\n", reductions, term.a);
      if (term.op == kRowSum) sums += formatted("reduction == {} || ", reductions);
      value = formatted("results[{}]", reductions++);
    }
    body += formatted("  const float t{} = {};\n", i, value);
  }
  return define(formatted("struct {} {{", name))
      .constant("kOperands", operands)
      .constant("kReductions", reductions)
      .define(formatted("static bool sums(int reduction) {{ return {}false; }}", sums))
      .define(
          formatted("static void load(const Operands& operands, i64 row, u32 column, float* values) {{\n{}}}", loads))
      .define("__forceinline__ static float evaluate(const float* values, const float* results, int reduction = -1) {")
      .define(formatted("{}  return t{};\n}}}};", body, terms.size() - 1));
}

}  // namespace ingot::cuda
