// Walks a template's syntax.
#include "text/jinja/template.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/objects.h"
#include "text/jinja/printing.h"
#include "text/jinja/syntax.h"

namespace ingot::jinja {
namespace {

using enum Node::Kind;

struct Scope;
using ScopePointer = std::shared_ptr<Scope>;

struct Scope {
  ScopePointer outer;
  Namespace variables;
};

ScopePointer inside(const ScopePointer& outer) { return std::make_shared<Scope>(outer); }

bool mentions(const Node& node, std::string_view name) {
  spend_steps(1);
  return (node.kind == kName && node.value.text() == name) ||
         std::ranges::any_of(node.children, [&](const Node& child) { return mentions(child, name); });
}

class Interpreter {
 public:
  enum class Flow { kOnward, kLeaveLoop, kNextItem };

  // Namespaces may hold one another, in a ring or in a chain too long to destroy by recursion.
  ~Interpreter() {
    for (const auto& space : namespaces_) space->clear();
  }

  int line() const { return line_; }

  Flow execute(const Node& node, const ScopePointer& scope, MarkedText& out) {
    const Nesting nesting;
    const auto& children = node.children;
    switch (node.kind) {
      case kBlock:
        for (const Node& child : children) {
          if (const Flow flow = execute(child, scope, out); flow != Flow::kOnward) return flow;
        }
        break;
      case kIf:
        for (size_t i = 0; i < children.size(); i += 2) {
          if (evaluate(children[i], scope).is_true()) return execute(children[i + 1], scope, out);
        }
        break;
      case kFor: return run_loop(node, scope, out) ? Flow::kOnward : execute(children[4], inside(scope), out);
      case kSet: assign(children[0], evaluate(children[1], scope), scope); break;
      case kWith: {
        const ScopePointer inner = inside(scope);
        for (const Node& set : std::span(children).subspan(1))
          assign(set.children[0], evaluate(set.children[1], scope), inner);
        return execute(children[0], inner, out);
      }
      case kBreak: return Flow::kLeaveLoop;
      case kContinue: return Flow::kNextItem;
      default: print(evaluate(node, scope), out);
    }
    return Flow::kOnward;
  }

 private:
  void print(const Value& value, MarkedText& out) {
    const size_t before = out.text.size();
    append_str(out, value);
    output_charge_->add(out.text.size() - before);
  }

  Value evaluate(const Node& node, const ScopePointer& scope) {
    const Nesting nesting;
    line_ = node.line;
    const auto child = [&](size_t index) { return evaluate(node.children[index], scope); };
    // clang-format off
    switch (node.kind) {
      case kConstant: return node.value;
      case kName: return look_up(node.value, scope.get());
      case kList: return evaluate_all(node.children, scope);
      case kTuple: return {evaluate_all(node.children, scope), List::Kind::kTuple};
      case kDict: return make_dict(evaluate_all(node.children, scope));
      case kCapture: return capture(node.children[0], inside(scope));
      case kMacro: return make_macro(node, scope);
      default: return evaluate_on(child(0), node, scope);
    }
    // clang-format on
  }

  // The kinds that begin by evaluating their first child.
  Value evaluate_on(const Value& first, const Node& node, const ScopePointer& scope) {
    const auto child = [&](size_t index) { return evaluate(node.children[index], scope); };
    // clang-format off
    switch (node.kind) {
      case kAttribute: return attribute(first, node.value);
      case kItem: return item(first, child(1));
      case kSlice: return slice(first, child(1), child(2), child(3));
      case kCall: return call(first, evaluate_arguments(node, scope));
      case kFilter: return apply_filter(node.value.text(), first, evaluate_arguments(node, scope));
      case kTest: return apply_test(node.value.text(), first, evaluate_arguments(node, scope));
      case kNot: return !first.is_true();
      case kAnd: return first.is_true() ? child(1) : first;
      case kOr: return first.is_true() ? first : child(1);
      case kBinary: return operate(node.operation, first, child(1));
      case kComparison: return compare(first, node, scope);
      case kConditional: return child(first.is_true() ? 1 : 2);
      default: return first;  // an argument
    }
    // clang-format on
  }

  Items evaluate_all(std::span<const Node> nodes, const ScopePointer& scope) {
    Items items;
    for (const Node& node : nodes) items.push_back(evaluate(node, scope));
    return items;
  }

  static Value make_dict(const Items& keys_and_values) {
    Members members;
    for (size_t i = 0; i < keys_and_values.size(); i += 2)
      set_member(members, keys_and_values[i], keys_and_values[i + 1]);
    return members;
  }

  static Value call(const Value& function, const Arguments& arguments) {
    if (function.object() == nullptr) function.refuse("something to call");
    return function.object()->call(arguments);
  }

  bool compare(Value left, const Node& chain, const ScopePointer& scope) {
    for (const Node& link : std::span(chain.children).subspan(1)) {
      Value right = evaluate(link.children[0], scope);
      if (!operate(link.operation, left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments evaluate_arguments(const Node& call, const ScopePointer& scope) {
    Arguments arguments;
    for (const Node& node : std::span(call.children).subspan(1)) {
      const Value value = evaluate(node, scope);
      if (node.kind == kKeyword) {
        set_member(arguments.named, node.value, value);
      } else if (node.kind == kSpreadNamed) {
        for (const auto& [name, member] : value.members()) set_member(arguments.named, name, member);
      } else if (node.kind == kSpread) {
        arguments.positional =
            operate(Operator::kAdd, arguments.positional, apply_filter("list", value, {})).list()->items;
      } else {
        arguments.positional.push_back(value);
      }
    }
    line_ = call.line;
    return arguments;
  }

  Value look_up(const Value& name, Scope* scope) {
    for (; scope != nullptr; scope = scope->outer.get()) {
      if (auto value = scope->variables.attribute(name.text())) return *std::move(value);
    }
    if (name.text() == "namespace") return Value::function(std::bind_front(&Interpreter::make_namespace, this));
    return find_global(name.text()).value_or(Value::undefined(name));
  }

  Value make_namespace(const Arguments& arguments) {
    const auto space = namespaces_.emplace_back(std::make_shared<Namespace>());
    for (const auto& [name, value] : members_from(arguments)) space->set(name, value);
    return Value(space);
  }

  void assign(const Node& target, const Value& value, const ScopePointer& scope) {
    if (target.kind == kName) return scope->variables.set(target.value, value);
    if (target.kind == kAttribute) {
      const Value owner = evaluate(target.children[0], scope);
      auto* space = dynamic_cast<Namespace*>(owner.object());
      if (space == nullptr) owner.refuse("a namespace to assign to");
      return space->set(target.value, value);
    }
    const Value parts = value.iterated();
    if (parts.length() != target.children.size()) {
      fail("cannot unpack {} values into {} names", parts.length(), target.children.size());
    }
    for (size_t i = 0; i < parts.length(); ++i) assign(target.children[i], parts.list()->items[i], scope);
  }

  // Whether the body ever ran to its end, which is what Jinja's `else` goes by.
  bool run_loop(const Node& node, const ScopePointer& scope, MarkedText& out) {
    const auto scope_of = [&](const Value& item) {
      ScopePointer inner = inside(scope);
      assign(node.children[0], item, inner);
      return inner;
    };
    const Node& condition = node.children[2];
    const Value items = evaluate(node.children[1], scope).iterated();
    const auto loop = std::make_shared<Loop>(items, [&](const Value& item) {
      return evaluate(condition, condition.kind == kConstant ? scope : scope_of(item)).is_true();
    });
    const Value variable(loop, items);
    bool completed = false;
    while (const auto item = loop->advance()) {
      const ScopePointer inner = scope_of(*item);
      inner->variables.set(loop_name_, variable);
      const Flow flow = execute(node.children[3], inner, out);
      if (flow == Flow::kLeaveLoop) break;
      completed = completed || flow == Flow::kOnward;
    }
    loop->finish();
    return completed;
  }

  Value capture(const Node& block, const ScopePointer& scope) {
    MarkedText out;
    MemoryCharge charge(0);
    MemoryCharge* outer = std::exchange(output_charge_, &charge);
    execute(block, scope, out);
    output_charge_ = outer;
    return out;
  }

  // The scope holds the macro, so the macro may not hold the scope.
  Value make_macro(const Node& macro, const ScopePointer& scope) {
    return Value::function([this, &macro, home = std::weak_ptr(scope)](const Arguments& arguments) {
      if (home.expired()) fail("the macro '{}' is called outside the block that defines it", macro.value.text());
      const ScopePointer inner = inside(home.lock());
      bind_parameters(macro, arguments, inner);
      return capture(macro.children[0], inner);
    });
  }

  void bind_parameters(const Node& macro, Arguments arguments, const ScopePointer& scope) {
    auto given = arguments.positional.begin();
    Members& named = arguments.named;
    const auto take_named = [&](const Value& name) -> std::optional<Value> {
      const auto found = std::ranges::find_if(named, [&](const auto& member) { return equal(member.first, name); });
      if (found == named.end()) return std::nullopt;
      Value value = found->second;
      named.erase(found);
      return value;
    };
    for (const Node& parameter : std::span(macro.children).subspan(1)) {
      auto value = given != arguments.positional.end() ? *given++ : take_named(parameter.value);
      if (!value) value = parameter.kind == kKeyword ? evaluate(parameter, scope) : Value::undefined(parameter.value);
      scope->variables.set(parameter.value, *value);
    }
    if (const auto caller = take_named("caller")) scope->variables.set("caller", *caller);
    if (given != arguments.positional.end() && !mentions(macro, "varargs")) {
      fail("the macro '{}' is given too many arguments", macro.value.text());
    }
    if (!named.empty() && !mentions(macro, "kwargs")) {
      fail("the macro '{}' takes no argument '{:.100}'", macro.value.text(), named[0].first.text());
    }
    if (!scope->variables.attribute("kwargs")) scope->variables.set("kwargs", named);
    if (!scope->variables.attribute("varargs")) {
      scope->variables.set("varargs", Value(Items(given, arguments.positional.end()), List::Kind::kTuple));
    }
  }

  int line_ = 1;
  Value loop_name_ = "loop";
  std::vector<std::shared_ptr<Namespace>> namespaces_;
  MemoryCharge whole_output_charge_{0};
  MemoryCharge* output_charge_ = &whole_output_charge_;  // of the text being written
};

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes)
    fail("the template is larger than the limit of {}", formatted_bytes(kMaxSourceBytes));
  reset_budget();
  root_ = std::make_shared<const Node>(parse_template(source));
}

MarkedText Template::render(const std::function<Members()>& variables) const {
  reset_budget();
  const ScopePointer scope = inside(nullptr);
  for (const auto& [name, value] : variables()) scope->variables.set(name, value);
  Interpreter interpreter;
  MarkedText out;
  try {
    interpreter.execute(*root_, scope, out);
  } catch (const Error& error) {
    fail("line {}: {}", interpreter.line(), error.what());
  }
  return out;
}

}  // namespace ingot::jinja
