#include "text/jinja/expression_parser.h"

#include "base/error.h"

namespace ingot::jinja {
namespace {

using enum Node::Kind;

struct Spelling {
  std::string_view symbol;
  Operator operation;
  size_t level;  // the higher binds the tighter
};

constexpr size_t kUnaryLevel = 5;
constexpr Spelling kOperators[] = {
    {"==", Operator::kEqual, 0},       {"!=", Operator::kNotEqual, 0}, {"<", Operator::kLess, 0},
    {"<=", Operator::kLessOrEqual, 0}, {">", Operator::kGreater, 0},   {">=", Operator::kGreaterOrEqual, 0},
    {"in", Operator::kIn, 0},          {"+", Operator::kAdd, 1},       {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2},  {"*", Operator::kMultiply, 3},  {"/", Operator::kDivide, 3},
    {"//", Operator::kFloorDivide, 3}, {"%", Operator::kModulo, 3},    {"**", Operator::kPower, 4},
};

std::optional<Operator> skip_operator(ExpressionParser& parser, size_t level) {
  if (level == 0 && parser.at("in", 1) && parser.skip("not") && parser.skip("in")) return Operator::kNotIn;
  for (const Spelling& spelling : kOperators) {
    if (spelling.level == level && parser.skip(spelling.symbol)) return spelling.operation;
  }
  return std::nullopt;
}

}  // namespace

bool ExpressionParser::at(std::string_view spelling, size_t ahead) const { return peek(ahead).spelling == spelling; }

bool ExpressionParser::skip(std::string_view spelling) {
  if (!at(spelling)) return false;
  ++next_;
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!skip(spelling)) refuse(spelling);
}

Value ExpressionParser::expect_name() {
  if (peek().kind != Lexeme::Kind::kName) refuse("a name");
  return take().spelling;
}

void ExpressionParser::refuse(std::string_view expected) const {
  fail("expected {}, but found {:.100}", expected, peek().spelling);
}

void ExpressionParser::adopt(Node& parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  check_depth(parent.height);
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::tuple(Node (ExpressionParser::*element)()) {
  Node first = (this->*element)();
  if (!at(",")) return first;
  Node items = make(kTuple, {}, std::move(first));
  while (skip(",") && !at(")") && !at("}}") && !at("%}") && !at("in") && !at("=")) adopt(items, (this->*element)());
  return items;
}

Node ExpressionParser::expression() {
  const Nesting nesting;
  Node node = disjunction();
  while (skip("if")) {
    Node condition = disjunction();
    node = make(kConditional, {}, std::move(condition), std::move(node), skip("else") ? expression() : constant({}));
  }
  return node;
}

Node ExpressionParser::disjunction() {
  Node node = conjunction();
  while (skip("or")) node = make(kOr, {}, std::move(node), conjunction());
  return node;
}

Node ExpressionParser::conjunction() {
  Node node = negation();
  while (skip("and")) node = make(kAnd, {}, std::move(node), negation());
  return node;
}

Node ExpressionParser::negation() {
  const Nesting nesting;
  return skip("not") ? make(kNot, {}, negation()) : comparison();
}

Node ExpressionParser::comparison() {
  Node chain = make(kComparison, {}, binary(1));
  while (const auto operation = skip_operator(*this, 0)) {
    adopt(chain, make(kBinary, {}, binary(1)));
    chain.children.back().operation = *operation;
  }
  return std::move(chain.children.size() == 1 ? chain.children[0] : chain);
}

Node ExpressionParser::binary(size_t level) {
  const Nesting nesting;
  if (level == kUnaryLevel) {
    Node node = unary();
    while (at("|") || at("is")) node = skip("|") ? filtered(std::move(node)) : tested(std::move(node));
    return node;
  }
  Node node = binary(level + 1);
  while (const auto operation = skip_operator(*this, level)) {
    node = make(kBinary, {}, std::move(node), binary(level + 1));
    node.operation = *operation;
  }
  return node;
}

Node ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Nesting nesting;
  const bool negative = take().spelling == "-";
  // A product keeps the sign of -0.0, and adding 0 first refuses a string.
  Node node = make(kBinary, {}, make(kBinary, {}, constant(0), unary()), constant(negative ? -1 : 1));
  node.operation = Operator::kMultiply;
  return node;
}

Node ExpressionParser::primary() {
  if (peek().kind == Lexeme::Kind::kLiteral) {
    Value value = take().value;
    while (value.string() != nullptr && at("a string")) value = operate(Operator::kAdd, value, take().value);
    return constant(value);
  }
  if (skip("true") || skip("True")) return constant(true);
  if (skip("false") || skip("False")) return constant(false);
  if (skip("none") || skip("None")) return constant(nullptr);
  if (peek().kind == Lexeme::Kind::kName) return make(kName, expect_name());
  if (skip("[")) return collection(kList, "]");
  if (skip("{")) return collection(kDict, "}");
  if (!skip("(")) refuse("an expression");
  Node node = at(")") ? make(kTuple, {}) : tuple();
  expect(")");
  return node;
}

Node ExpressionParser::collection(Node::Kind kind, std::string_view close) {
  Node node = make(kind, {});
  while (!skip(close)) {
    adopt(node, expression());
    if (kind == kDict) {
      expect(":");
      adopt(node, expression());
    }
    if (!at(close)) expect(",");
  }
  return node;
}

Node ExpressionParser::postfix(Node node) {
  while (true) {
    if (skip(".")) {
      node = at("a number") ? make(kItem, {}, std::move(node), primary())
                            : make(kAttribute, expect_name(), std::move(node));
    } else if (skip("[")) {
      node = subscript(std::move(node));
    } else if (at("(")) {
      node = with_arguments(make(kCall, {}, std::move(node)));
    } else {
      return node;
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  const auto bound = [&] { return at(":") || at("]") ? constant(nullptr) : expression(); };
  Node node = make(kItem, {}, std::move(object), at(":") ? constant(nullptr) : tuple());
  if (skip(":")) {
    node.kind = kSlice;
    adopt(node, bound());
    adopt(node, skip(":") ? bound() : constant(nullptr));
  }
  expect("]");
  return node;
}

Node ExpressionParser::with_arguments(Node call) {
  if (!skip("(")) return call;
  while (!skip(")")) {
    if (at("*") || at("**")) {
      const Node::Kind kind = take().spelling == "*" ? kSpread : kSpreadNamed;
      adopt(call, make(kind, {}, expression()));
    } else if (at("=", 1)) {
      const Value name = expect_name();
      take();
      adopt(call, make(kKeyword, name, expression()));
    } else {
      adopt(call, expression());
    }
    if (!at(")")) expect(",");
  }
  return call;
}

Node ExpressionParser::filtered(Node subject) {
  return with_arguments(make(kFilter, expect_name(), std::move(subject)));
}

Node ExpressionParser::tested(Node subject) {
  expect("is");
  const bool negated = skip("not");
  Node test = make(kTest, expect_name(), std::move(subject));
  const bool at_operand =
      peek().kind == Lexeme::Kind::kName || peek().kind == Lexeme::Kind::kLiteral || at("[") || at("{");
  if (at_operand && !at("else") && !at("or") && !at("and")) {
    adopt(test, postfix(primary()));
  } else {
    test = with_arguments(std::move(test));
  }
  return negated ? make(kNot, {}, std::move(test)) : std::move(test);
}

}  // namespace ingot::jinja
