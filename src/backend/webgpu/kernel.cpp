#include "backend/webgpu/kernel.h"

#include <algorithm>

#include "backend/webgpu/wgsl.h"
#include "base/format.h"

namespace ingot::webgpu {
namespace {

using enum Term::Op;

// Other ops are functions, of WGSL's or in arithmetic.wgsl, that have the name which documents use.
std::string_view pattern_of(Term::Op op) {
  switch (op) {
    case kNegate: return "-t{0}";
    case kTanh: return "full_tanh(t{0})";
    case kAdd: return "t{0} + t{1}";
    case kSubtract: return "t{0} - t{1}";
    case kMultiply: return "unfused(t{0} * t{1})";
    case kDivide: return "quotient(t{0}, t{1})";
    case kPower: return "power(t{0}, t{1})";
    case kMax: return "maximum(t{0}, t{1})";
    case kMin: return "minimum(t{0}, t{1})";
    case kWhere: return "select(t{2}, t{1}, t{0} > 0)";
    default: return "{3}(t{0})";
  }
}

}  // namespace

std::string arithmetic_code(const Term& term) {
  if (term.op == kConstant) return literal(term.constant);
  return formatted_from(pattern_of(term.op), std::make_format_args(term.a, term.b, term.c, term_info(term.op).name));
}

Kernel::Kernel(const Graph& graph, std::string name, int threads, int arena)
    : arena(arena), graph_(&graph), name_(std::move(name)) {
  constant("THREADS", threads).argument("infinity", 0x7F800000);
}

std::string Kernel::text() const {
  std::string fields;
  for (const auto& [name, value] : arguments) fields += name + ": u32, ";
  return formatted("struct Arguments {{ {}}}\n{}#include common\n#include {}\n", fields, definitions_, name_);
}

Kernel& Kernel::add(std::string_view code) {
  definitions_.append(code).push_back('\n');
  return *this;
}

Kernel& Kernel::set(std::string_view name, std::string_view text) { return add(formatted("#set {} {}", name, text)); }

Kernel& Kernel::constant(std::string_view name, int64_t value) {
  return add(formatted("#set {0} {1}\nconst {0} = {1}u;", name, value));
}

Kernel& Kernel::flag(std::string_view name, bool value) {
  return add(formatted("#set {0} {1}\nconst {0} = {1};", name, value));
}

Kernel& Kernel::real(std::string_view name, float value) {
  return add(formatted("const {} = {};", name, literal(value)));
}

Kernel& Kernel::argument(const std::string& name, int64_t value) {
  auto found = std::ranges::find(arguments, name, &std::pair<std::string, uint32_t>::first);
  if (found == arguments.end()) found = arguments.emplace(found, name, 0);
  found->second = value;
  return *this;
}

Kernel& Kernel::reads(const std::string& name, const Place& place) {
  return argument(name + "_at", place.at)
      .add(formatted("fn {0}(row: u32, column: u32) -> f32 {{ return {1}_at(given.{0}_at + row * {2} + column); }}",
                     name, place.arena == arena ? "destination" : "source", place.stride()));
}

Kernel& Kernel::writes(const std::string& name, const Place& place) {
  return argument(name + "_at", place.at)
      .add(formatted("fn set_{0}(row: u32, column: u32, x: f32) {{ destination[given.{0}_at + row * {1} + column] = "
                     "bitcast<u32>(x); }}",
                     name, place.stride()));
}

int64_t Kernel::hold(Constant constant) {
  const auto* id = std::get_if<WeightId>(&constant);
  const int64_t words = id != nullptr ? graph_->weights[*id].columns() : std::get<1>(constant).size();
  constants.push_back(std::move(constant));
  return std::exchange(constant_words_, constant_words_ + padded(words, kConstantWords));
}

Kernel& Kernel::vector(std::string_view name, std::optional<WeightId> id, float absent) {
  const std::string value =
      id ? formatted("constant_at({} + i % {})", hold(*id), graph_->weights[*id].columns()) : literal(absent);
  return add(formatted("fn {}(i: u32) -> f32 {{ return {}; }}", name, value));
}

// See compute.wgsl for reductions.
Kernel& Kernel::expression(std::string_view name, const std::optional<Expression>& expression,
                           std::span<const Place> inputs, int width) {
  const std::vector<Term> terms = expression ? expression->terms : std::vector<Term>{{.op = kResult, .index = 0}};
  std::string body, sums;
  int reductions = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Term& term = terms[i];
    const std::string operand = formatted("operand{}", i);
    std::string value = arithmetic_code(term);
    if (term.op == kResult) value = formatted("results[{}]", term.index);
    if (term.op == kInput) {
      reads(operand, inputs[term.index]);
      value = formatted("{}(row, column / {})", operand, width / inputs[term.index].width);
    } else if (term.op == kVector) {
      vector(operand, term.index);
      value = operand + "(column)";
    } else if (term.op == kRowSum || term.op == kRowMax) {
      body += formatted("  if (reduction == {}) {{ return t{}; }}\n", reductions, term.a);
      if (term.op == kRowSum) sums += formatted("i == {} || ", reductions);
      value = formatted("reduced[{}]", reductions++);
    }
    body += formatted("  var t{} = {};\n", i, value);
  }
  if (reductions > 0) add(formatted("fn is_sum(i: u32) -> bool {{ return {}false; }}", sums));
  if (expression) add("#include arithmetic");
  return constant("REDUCTIONS", reductions)
      .add(formatted("fn {}(row: u32, column: u32, results: vec4f) -> f32 {{\n{}  return t{};\n}}", name, body,
                     terms.size() - 1));
}

}  // namespace ingot::webgpu
