// Expressions, by recursive descent in Jinja's order of precedence.
#pragma once

#include <initializer_list>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace ingot::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)]; }
  const Lexeme& take() { return lexemes_[std::min(next_++, lexemes_.size() - 1)]; }
  bool at(std::string_view spelling, size_t ahead = 0) const;
  bool skip(std::string_view spelling);
  void expect(std::string_view spelling);
  Value expect_name();
  [[noreturn]] void refuse(std::string_view expected) const;

  template <typename... Children>
  Node make(Node::Kind kind, Value value, Children&&... children) const {
    Node node{.kind = kind,
              .line = lexemes_[std::min(next_, lexemes_.size()) - (next_ > 0 ? 1 : 0)].line,
              .value = std::move(value)};
    (adopt(node, std::forward<Children>(children)), ...);
    return node;
  }
  Node constant(Value value) const { return make(Node::Kind::kConstant, std::move(value)); }
  static void adopt(Node& parent, Node child);

  Node expression();
  Node disjunction();  // an expression with no `if`
  Node primary();
  // One of `element`, or a tuple of them with commas and no brackets.
  Node tuple(Node (ExpressionParser::*element)() = &ExpressionParser::expression);
  Node filtered(Node subject);  // after a bar

 private:
  Node conjunction();
  Node negation();
  Node comparison();
  Node binary(size_t level);
  Node unary();
  Node postfix(Node node);
  Node subscript(Node object);
  Node tested(Node subject);
  Node with_arguments(Node call);
  Node collection(Node::Kind kind, std::string_view close);

  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
};

}  // namespace ingot::jinja
