// Statements. Those that only capture or pass on a block become expressions.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/expression_parser.h"

namespace ingot::jinja {
namespace {

using enum Node::Kind;

class StatementParser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Up to a tag that begins with one of `ends`, whose name comes next; with none, to the end of the template.
  Node block(std::initializer_list<std::string_view> ends) {
    const Nesting nesting;
    Node node = make(kBlock, {});
    while (peek().kind != Lexeme::Kind::kEnd) {
      if (peek().kind == Lexeme::Kind::kText) {
        adopt(node, constant(take().value));
      } else if (skip("{{")) {
        adopt(node, tuple());
        expect("}}");
      } else {
        expect("{%");
        if (std::ranges::count(ends, peek().spelling) > 0) return node;
        adopt(node, statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) refuse(*ends.begin());
    return node;
  }

 private:
  // The rest of the opening tag, and the block after it.
  Node body(std::initializer_list<std::string_view> ends) {
    skip(":");
    expect("%}");
    return block(ends);
  }

  Node closed_body(std::string_view end) {
    Node node = body({end});
    take();
    return node;
  }

  // `break` and `continue` cannot leave it.
  Node captured_body(std::string_view end) {
    const int loops = std::exchange(loops_, 0);
    Node node = closed_body(end);
    loops_ = loops;
    return node;
  }

  Node statement() {
    if (skip("if")) return if_statement();
    if (skip("for")) return for_statement();
    if (skip("set")) return set_statement();
    if (skip("macro")) return macro_statement();
    if (skip("call")) return call_statement();
    if (skip("filter")) return filtered_body("endfilter", /*has_first_filter=*/true);
    if (skip("with")) return with_statement();
    if (skip("generation")) return make(kCapture, {}, captured_body("endgeneration"));
    if (skip("print")) return expression();
    if (!at("break") && !at("continue")) fail("the tag '{:.100}' is unknown, or out of place", peek().spelling);
    if (loops_ == 0) fail("'{}' is outside a loop", peek().spelling);
    return make(take().spelling == "break" ? kBreak : kContinue, {});
  }

  Node if_statement() {
    Node node = make(kIf, {});
    do {
      adopt(node, tuple(&ExpressionParser::disjunction));
      adopt(node, body({"endif", "elif", "else"}));
    } while (skip("elif"));
    if (take().spelling == "else") {
      adopt(node, constant(true));
      adopt(node, closed_body("endif"));
    }
    return node;
  }

  static void check_target(const Node& node) {
    if (node.kind != kName && node.kind != kTuple) fail("only a name, or a tuple of names, can be assigned to");
    for (const Node& child : node.children) check_target(child);
  }

  Node target() {
    Node node = tuple(&ExpressionParser::primary);
    check_target(node);
    return node;
  }

  Node for_statement() {
    Node node = make(kFor, {}, target());
    expect("in");
    adopt(node, tuple(&ExpressionParser::disjunction));
    adopt(node, skip("if") ? expression() : constant(true));
    if (at("recursive")) fail("recursive loops are not supported: use a macro");
    ++loops_;
    adopt(node, body({"endfor", "else"}));
    --loops_;
    adopt(node, take().spelling == "else" ? closed_body("endfor") : make(kBlock, {}));
    return node;
  }

  // The filters come before the block that is their subject.
  Node filtered_body(std::string_view end, bool has_first_filter) {
    std::vector<Node> filters;
    while (std::exchange(has_first_filter, false) || skip("|")) filters.push_back(filtered(constant({})));
    Node node = make(kCapture, {}, captured_body(end));
    for (Node& filter : filters) {
      filter.height = std::max(filter.height, node.height + 1);
      check_depth(filter.height);
      filter.children[0] = std::move(node);
      node = std::move(filter);
    }
    return node;
  }

  Node set_statement() {
    Node assigned = target();
    if (assigned.kind == kName && skip(".")) assigned = make(kAttribute, expect_name(), std::move(assigned));
    return make(kSet, {}, std::move(assigned),
                skip("=") ? tuple() : filtered_body("endset", /*has_first_filter=*/false));
  }

  Node with_statement() {
    std::vector<Node> assignments;
    while (!at("%}")) {
      if (!assignments.empty()) expect(",");
      Node assigned = target();
      expect("=");
      assignments.push_back(make(kSet, {}, std::move(assigned), expression()));
    }
    return with_children(make(kWith, {}, closed_body("endwith")), std::move(assignments));
  }

  static Node with_children(Node node, std::vector<Node> children) {
    for (Node& child : children) adopt(node, std::move(child));
    return node;
  }

  std::vector<Node> parameters() {
    std::vector<Node> nodes;
    expect("(");
    while (!skip(")")) {
      const Value name = expect_name();
      nodes.push_back(skip("=") ? make(kKeyword, name, expression()) : make(kName, name));
      if (!at(")")) expect(",");
    }
    return nodes;
  }

  Node macro_statement() {
    const Value name = expect_name();
    std::vector<Node> signature = parameters();
    return make(kSet, {}, make(kName, name),
                with_children(make(kMacro, name, captured_body("endmacro")), std::move(signature)));
  }

  Node call_statement() {
    std::vector<Node> signature = at("(") ? parameters() : std::vector<Node>();
    Node call = expression();
    if (call.kind != kCall) fail("a call block needs a call");
    adopt(call, make(kKeyword, "caller",
                     with_children(make(kMacro, "caller", captured_body("endcall")), std::move(signature))));
    return call;
  }

  int loops_ = 0;
};

}  // namespace

Node parse_template(std::string_view source) {
  StatementParser parser(lex(source));
  try {
    return parser.block({});
  } catch (const Error& error) {
    fail("line {}: {}", parser.peek().line, error.what());
  }
}

}  // namespace ingot::jinja
