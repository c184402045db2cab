#include "model/language/interpreter.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "model/language/operators.h"

namespace ingot::language {

using Kind = Syntax::Kind;

Object Interpreter::global(const std::string& name) const {
  const auto found = globals_.find(name);
  return found == globals_.end() ? Object(Missing{formatted("the variable '{}'", name)}) : found->second;
}

void Interpreter::run(const Document& document) {
  try {
    run_body(document);
  } catch (const Error& error) {
    // Frames are popped only on success, so they still say where it happened.
    constexpr int kPlacesShown = 4;
    std::vector<std::string> places;
    for (const Frame& frame : frames_ | std::views::reverse | std::views::take(kPlacesShown)) {
      places.push_back(formatted("{}:{}", frame.document->file, frame.line));
    }
    fail(error.kind(), "{} ({})", error.what(), joined(places, ", from "));
  }
}

void Interpreter::charge(int64_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) fail("the document takes more than {} steps", kMaxSteps);
}

Activation Interpreter::add_node(Op op, const std::vector<Activation>& inputs, int head) {
  if (graph_.graph().nodes.size() >= kMaxNodes) fail("the model has more than {} ops", kMaxNodes);
  std::vector<ValueId> ids;
  std::ranges::transform(inputs, std::back_inserter(ids), &Activation::id);
  const ValueId id = graph_.add(std::move(op), std::move(ids));
  return {.id = id, .width = graph_.width(id), .head = head > 0 ? head : graph_.width(id)};
}

std::string Interpreter::derived_name(std::string_view source) {
  return formatted("{}#{}", source.substr(0, source.find('#')), ++derived_tensors_);
}

void Interpreter::run_body(const Document& document) {
  frames_.push_back({.document = &document, .scope = &globals_});
  if (execute(document.body)) fail("'return' is outside a function");
  frames_.pop_back();
}

void Interpreter::use(const std::string& name) {
  const auto found = std::ranges::find(library_, name + ".model", &Document::file);
  if (found == library_.end()) fail("there is no bundled document called '{}'", name);
  if (used_.insert(name).second) run_body(*found);
}

std::optional<Object> Interpreter::execute(const Syntax& statement) {
  const std::vector<Syntax>& parts = statement.children;
  frames_.back().line = statement.line;
  charge(1);
  if (++depth_ > kMaxEvaluationDepth) fail("calls are nested too deeply");
  std::optional<Object> returned;
  switch (statement.kind) {
    case Kind::kBlock:
      for (size_t i = 0; i < parts.size() && !returned; ++i) returned = execute(parts[i]);
      break;
    case Kind::kIf:
      if (evaluate(parts[0]).is_true()) {
        returned = execute(parts[1]);
      } else if (parts.size() > 2) {
        returned = execute(parts[2]);
      }
      break;
    case Kind::kFor:
      for (const Object& item : items_of(evaluate(parts[1]))) {
        assign(parts[0], item);
        returned = execute(parts[2]);
        if (returned) break;
      }
      break;
    case Kind::kAssign: assign(parts[0], evaluate(parts[1])); break;
    case Kind::kFunction: (*frames_.back().scope)[statement.text] = make_function(statement); break;
    case Kind::kReturn: returned = evaluate(parts[0]); break;
    case Kind::kUse: use(statement.text); break;
    default: evaluate(statement);
  }
  --depth_;
  return returned;
}

void Interpreter::assign(const Syntax& target, const Object& value) {
  if (target.kind == Kind::kName) {
    (*frames_.back().scope)[target.text] = value;
    return;
  }
  const List& items = value.as<List>();
  if (items.size() != target.children.size())
    fail("cannot give {} values to {} names", items.size(), target.children.size());
  for (size_t i = 0; i < items.size(); ++i) assign(target.children[i], items[i]);
}

// A function sees its own variables and the globals.
Object Interpreter::make_function(const Syntax& definition) {
  const auto run_function = [this, &definition, document = frames_.back().document](Arguments& arguments) {
    Scope scope;
    const auto parameters = std::span(definition.children).first(definition.children.size() - 1);
    for (const Syntax& parameter : parameters) {
      const bool has_default = !parameter.children.empty();
      const std::optional<Object> given =
          has_default ? arguments.take_if_given(parameter.text) : arguments.take(parameter.text);
      if (given) scope[parameter.text] = *given;
    }
    arguments.finish();
    frames_.push_back({.document = document, .line = definition.line, .scope = &scope});
    for (const Syntax& parameter : parameters) {
      if (!scope.contains(parameter.text)) scope[parameter.text] = evaluate(parameter.children[0]);
    }
    const std::optional<Object> returned = execute(definition.children.back());
    frames_.pop_back();
    return returned.value_or(Object());
  };
  return Function{definition.text, run_function};
}

Object Interpreter::evaluate(const Syntax& syntax) {
  if (++depth_ > kMaxEvaluationDepth) fail("calls are nested too deeply");
  Object value = evaluate_unbounded(syntax);
  --depth_;
  // Naming a large value costs nothing, but making one does.
  const bool is_new = syntax.kind != Kind::kName && syntax.kind != Kind::kMember && syntax.kind != Kind::kIndex;
  charge(is_new || value.get<Module>() != nullptr ? value.size() : 1);
  return value;
}

Object Interpreter::evaluate_unbounded(const Syntax& syntax) {
  const std::vector<Syntax>& parts = syntax.children;
  List items;
  switch (syntax.kind) {
    case Kind::kNumber: return syntax.number;
    case Kind::kString: return syntax.text;
    case Kind::kKeyword: return syntax.text == "none" ? Object() : Object(syntax.text == "true");
    case Kind::kName: return look_up(syntax.text);
    case Kind::kList:
      for (const Syntax& part : parts) items.push_back(evaluate(part));
      return items;
    case Kind::kComprehension: comprehend(syntax, 1, items); return items;
    case Kind::kDictionary: {
      Dictionary dictionary{"the dictionary"};
      for (size_t i = 0; i < parts.size(); i += 2) {
        const Object key = evaluate(parts[i]);
        dictionary.entries[key.as<std::string>()] = evaluate(parts[i + 1]);
      }
      return dictionary;
    }
    case Kind::kMember: return index(evaluate(parts[0]), syntax.text);
    case Kind::kIndex: {
      const Object object = evaluate(parts[0]);
      return index(object, evaluate(parts[1]));
    }
    case Kind::kUnary:
      if (syntax.text == "not") return !evaluate(parts[0]).is_true();
      return arithmetic(*this, Term::Op::kNegate, {evaluate(parts[0])});
    case Kind::kBinary: return binary(syntax);
    case Kind::kChoice: return evaluate(parts[evaluate(parts[1]).is_true() ? 0 : 2]);
    default: return call(syntax);
  }
}

Object Interpreter::look_up(const std::string& name) const {
  for (const Scope* scope : {static_cast<const Scope*>(frames_.back().scope), &globals_}) {
    if (const auto found = scope->find(name); found != scope->end()) return found->second;
  }
  fail("'{}' is not defined", name);
}

Object Interpreter::binary(const Syntax& syntax) {
  const Object left = evaluate(syntax.children[0]);
  const auto right = [&] { return evaluate(syntax.children[1]); };
  if (syntax.text == "and") return left.is_true() && right().is_true();
  if (syntax.text == "or") return left.is_true() || right().is_true();
  if (syntax.text == "??") return left.exists() ? left : right();
  return operate(*this, syntax.text, left, right());
}

Object Interpreter::call(const Syntax& syntax) {
  const Object callee = evaluate(syntax.children[0]);
  List positional;
  std::vector<std::pair<std::string, Object>> named;
  for (const Syntax& argument : syntax.children | std::views::drop(1)) {
    if (argument.kind == Kind::kNamed) {
      named.emplace_back(argument.text, evaluate(argument.children[0]));
    } else {
      positional.push_back(evaluate(argument));
    }
  }
  const auto& function = callee.as<Function>();
  Arguments arguments(function.name, std::move(positional), std::move(named));
  frames_.back().line = syntax.line;
  Object result = function.call(arguments);
  arguments.finish();
  return result;
}

void Interpreter::comprehend(const Syntax& syntax, size_t clause, List& items) {
  if (clause == syntax.children.size()) {
    items.push_back(evaluate(syntax.children[0]));
    return;
  }
  const Syntax& part = syntax.children[clause];
  if (part.kind == Kind::kIf) {
    if (evaluate(part.children[0]).is_true()) comprehend(syntax, clause + 1, items);
    return;
  }
  // The loop's names hide the variables around them only for a while.
  Scope& scope = *frames_.back().scope;
  const Syntax& target = part.children[0];
  const List values = items_of(evaluate(part.children[1]));
  charge(values.size());
  Scope hidden;
  for (const Syntax& name : target.kind == Kind::kName ? std::span(&target, 1) : std::span(target.children)) {
    hidden.insert(scope.extract(name.text));
  }
  ++depth_;
  for (const Object& value : values) {
    assign(target, value);
    comprehend(syntax, clause + 1, items);
  }
  --depth_;
  for (const auto& [name, value] : hidden) scope[name] = value;
}

}  // namespace ingot::language
