#include "graph/expression.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>

#include "base/format.h"

namespace ingot {
namespace {

using enum Term::Op;

constexpr auto kTermInfos = std::to_array<TermInfo>({
    {kConstant, "constant", 0}, {kInput, "input", 0},    {kResult, "result", 0},  {kVector, "vector", 0},
    {kNegate, "negate", 1},     {kAbs, "abs", 1},        {kExp, "exp", 1},        {kLog, "log", 1},
    {kSqrt, "sqrt", 1},         {kTanh, "tanh", 1},      {kErf, "erf", 1},        {kSigmoid, "sigmoid", 1},
    {kSoftplus, "softplus", 1}, {kRowSum, "row_sum", 1}, {kRowMax, "row_max", 1}, {kAdd, "+", 2},
    {kSubtract, "-", 2},        {kMultiply, "*", 2},     {kDivide, "/", 2},       {kPower, "**", 2},
    {kMax, "max", 2},           {kMin, "min", 2},        {kWhere, "where", 3},
});

std::string describe_term(const Term& term, const std::vector<std::string>& earlier) {
  const TermInfo& info = term_info(term.op);
  if (term.op == kConstant) return formatted("{:.4g}", term.constant);
  if (term.op == kVector) return "vector";
  if (info.operands == 0) return formatted("{}{}", info.name, term.index);
  if (term.op >= kAdd && term.op <= kPower) return formatted("({} {} {})", earlier[term.a], info.name, earlier[term.b]);
  std::vector<std::string> operands;
  for (const int operand : {term.a, term.b, term.c}) {
    if (operand >= 0) operands.push_back(earlier[operand]);
  }
  return formatted("{}({})", info.name, joined(operands));
}

}  // namespace

int Expression::add(const Term& term) {
  const auto found = std::ranges::find(terms, term);
  if (found != terms.end()) return found - terms.begin();
  terms.push_back(term);
  return terms.size() - 1;
}

int Expression::append(const Expression& other, const std::function<int(int index)>& read_input) {
  std::vector<int> moved;
  for (Term term : other.terms) {
    for (int* operand : {&term.a, &term.b, &term.c}) {
      if (*operand >= 0) *operand = moved[*operand];
    }
    moved.push_back(term.op == kInput ? read_input(term.index) : add(term));
  }
  return moved.back();
}

bool Expression::reduces() const {
  return std::ranges::any_of(terms, [](const Term& term) { return term.op == kRowSum || term.op == kRowMax; });
}

std::span<const TermInfo> term_infos() { return kTermInfos; }

const TermInfo& term_info(Term::Op op) { return kTermInfos[static_cast<size_t>(op)]; }

float evaluate(Term::Op op, float a, float b, float c) {
  switch (op) {
    case kNegate: return -a;
    case kAbs: return std::fabs(a);
    case kExp: return std::exp(a);
    case kLog: return std::log(a);
    case kSqrt: return std::sqrt(a);
    case kTanh: return std::tanh(a);
    case kErf: return std::erf(a);
    case kSigmoid: return 1 / (1 + std::exp(-a));
    case kSoftplus: return std::max(a, 0.0F) + std::log1p(std::exp(-std::fabs(a)));
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower: return std::pow(a, b);
    case kMax: return std::isnan(b) ? b : std::max(a, b);
    case kMin: return std::isnan(b) ? b : std::min(a, b);
    case kWhere: return a > 0 ? b : c;
    default: assert(false && "not element-wise"); return 0;
  }
}

std::string describe(const Expression& expression) {
  constexpr size_t kLongest = 100;  // a shared term is written out at each use, which could double the text each time
  std::vector<std::string> texts;
  for (const Term& term : expression.terms) {
    const std::string text = describe_term(term, texts);
    texts.push_back(text.size() > kLongest ? formatted("{}(...)", term_info(term.op).name) : text);
  }
  const std::string& text = texts.back();
  return text.starts_with('(') ? text.substr(1, text.size() - 2) : text;
}

}  // namespace ingot
