#include "model/keramos/formula_parser.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numbers>

#include "model/keramos/document.h"

namespace ingot::keramos {
namespace {

using enum Term::Op;
using Kind = Formula::Kind;

constexpr int kMaxDepth = 200;  // of the grammar's rules
constexpr int kMaxTerms = 2000;
constexpr std::string_view kInputNames = "xabcdefghijklmnopqrstuv";

// relu and rowmean are rewritten from these.
const std::map<std::string_view, Term::Op> kFunctions = {
    {"exp", kExp},  {"log", kLog},       {"sqrt", kSqrt},      {"tanh", kTanh},    {"erf", kErf},
    {"abs", kAbs},  {"max", kMax},       {"min", kMin},        {"where", kWhere},  {"sigmoid", kSigmoid},
    {"relu", kAbs}, {"rowsum", kRowSum}, {"rowmean", kRowSum}, {"rowmax", kRowMax}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_character(char c) { return is_digit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

class Parser {
 public:
  // With a scope it reads a recurrence's grammar.
  Parser(std::string_view text, size_t start, Scope* scope) : text_(text), at_(start), scope_(scope) {}

  int inputs = 0, width = 0;  // of an expr

  Formula whole() {
    Formula formula = sum(0);
    finish();
    return formula;
  }

  Declaration declaration(bool assigns) {
    Declaration result{.name = name()};
    expect('[');
    do result.indices.push_back(name());
    while (take(','));
    expect(']');
    assigns ? expect('=') : finish();
    result.body = at_;
    return result;
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    refuse(scope_ != nullptr ? 31 : 9, "{} at column {} of {}", problem, at_ + 1, shown(text_));
  }

  char peek() {
    at_ = std::min(text_.size(), text_.find_first_not_of(" \t", at_));
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(char c) { return peek() == c && ++at_ > 0; }

  void expect(char c) {
    if (!take(c)) reject(formatted("expected '{}'", c));
  }

  void finish() {
    if (peek(); at_ < text_.size()) reject("expected the end");
  }

  std::string name() {
    if (!is_name_character(peek()) || is_digit(peek())) reject("expected a name or a value");
    const size_t first = at_;
    while (at_ < text_.size() && is_name_character(text_[at_])) ++at_;
    return std::string(text_.substr(first, at_ - first));
  }

  template <typename Number>
  Number number() {
    Number value = 0;
    const bool starts = is_digit(peek()) || peek() == '.';
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (!starts || error != std::errc()) reject("expected a number within range");
    at_ = end - text_.data();
    return value;
  }

  // Constants are folded, as the specification has them: a row's sum of one adds it up column by column.
  template <typename... Operands>
  Formula apply(Term::Op op, Operands... operands) {
    Formula result{.kind = Kind::kArithmetic, .op = op};
    (result.operands.push_back(std::move(operands)), ...);
    return folded(std::move(result));
  }

  Formula folded(Formula formula) {
    if (++terms_ > kMaxTerms) fail("a formula may have at most {} operations", kMaxTerms);
    std::array<float, 3> values{};
    for (size_t i = 0; i < formula.operands.size(); ++i) {
      if (formula.operands[i].kind != Kind::kConstant) return formula;
      values[i] = formula.operands[i].constant;
    }
    if (formula.op == kRowMax) return {.constant = values[0]};
    if (formula.op != kRowSum) return {.constant = evaluate(formula.op, values[0], values[1], values[2])};
    Formula total;
    for (int column = 0; column < width; ++column) total.constant += values[0];
    return total;
  }

  Formula sum(int depth) {
    Formula left = product(depth + 1);
    for (char sign = 0; sign = peek(), take('+') || take('-');) {
      left = apply(sign == '+' ? kAdd : kSubtract, std::move(left), product(depth + 1));
    }
    return left;
  }

  Formula product(int depth) {
    Formula left = unary(depth + 1);
    for (char sign = 0; sign = peek(), take('*') || take('/');) {
      left = apply(sign == '*' ? kMultiply : kDivide, std::move(left), unary(depth + 1));
    }
    return left;
  }

  Formula unary(int depth) {
    if (depth + 2 > kMaxDepth) reject(formatted("nesting passes {}", kMaxDepth));
    if (take('-')) return apply(kNegate, unary(depth + 1));
    Formula base = primary(depth + 2);
    if (take('^')) return apply(kPower, std::move(base), unary(depth + 2));
    return base;
  }

  Formula primary(int depth) {
    if (is_digit(peek()) || peek() == '.') return {.constant = number<float>()};
    if (take('(')) {
      Formula inner = sum(depth + 1);
      expect(')');
      return inner;
    }
    const std::string word = name();
    if (take('(')) return word == "sum" && scope_ != nullptr ? ordered_sum(depth) : call(word, depth);
    if (word == "pi") return {.constant = std::numbers::pi_v<float>};
    if (kFunctions.contains(word)) reject("expected '('");
    if (scope_ != nullptr) return take('[') ? read(word) : Formula{.kind = Kind::kIndex, .source = bound_index(word)};
    const size_t input = word.size() == 1 ? kInputNames.find(word) : kInputNames.size();
    if (input >= inputs) reject(formatted("there is no input {}", shown(word)));
    return {.kind = Kind::kRead, .source = static_cast<int>(input)};
  }

  Formula call(const std::string& function, int depth) {
    const auto found = kFunctions.find(function);
    if (found == kFunctions.end() || (scope_ != nullptr && function.starts_with("row"))) {
      reject(formatted("there is no function {}", shown(function)));
    }
    Formula result{.kind = Kind::kArithmetic, .op = found->second};
    for (int i = 0; i < term_info(result.op).operands; ++i) {
      if (i > 0) expect(',');
      result.operands.push_back(sum(depth + 1));
    }
    expect(')');
    if (function == "relu") return apply(kMax, std::move(result.operands[0]), Formula{});
    if (function != "rowmean") return folded(std::move(result));
    return apply(kDivide, folded(std::move(result)), Formula{.constant = static_cast<float>(width)});
  }

  int bound_index(const std::string& word) const {
    const int index = scope_->index(word);
    if (std::ranges::count(scope_->bound, index) == 0) refuse(32, "index '{}' has no value in {}", word, shown(text_));
    return index;
  }

  Formula ordered_sum(int depth) {
    const std::string word = name();
    Formula result{.kind = Kind::kSum, .source = scope_->index(word)};
    if (std::ranges::count(scope_->bound, result.source) > 0) refuse(32, "index '{}' already has a value", word);
    expect(',');
    scope_->bound.push_back(result.source);
    result.operands.push_back(sum(depth + 1));
    scope_->bound.pop_back();
    expect(')');
    return result;
  }

  Formula read(const std::string& word) {
    constexpr int kFarthest = 1 << 24;  // outside every array
    Formula result{.kind = Kind::kRead};
    do {
      Formula::Subscript& subscript = result.subscripts.emplace_back();
      if (!is_digit(peek())) subscript.index = bound_index(name());
      const int sign = subscript.index < 0 || take('+') ? 1 : take('-') ? -1 : 0;
      if (sign != 0) subscript.offset = sign * std::min<int64_t>(number<int64_t>(), kFarthest);
    } while (take(','));
    expect(']');
    result.source = scope_->array(word, result.subscripts.size());
    return result;
  }

  std::string_view text_;
  size_t at_;
  Scope* scope_;
  int terms_ = 0;
};

}  // namespace

Formula parse_expression(std::string_view text, int inputs, int width) {
  Parser parser(text, 0, nullptr);
  parser.inputs = inputs;
  parser.width = width;
  return parser.whole();
}

Declaration parse_declaration(std::string_view text, bool assigns) {
  Scope none;
  return Parser(text, 0, &none).declaration(assigns);
}

Formula parse_body(std::string_view text, size_t start, Scope scope) { return Parser(text, start, &scope).whole(); }

bool is_identifier(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_name_character);
}

bool is_reserved(std::string_view name) {
  return kFunctions.contains(name) || name == "pi" || name == "sum" || name == "per_layer";
}

}  // namespace ingot::keramos
