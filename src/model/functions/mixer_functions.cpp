#include <algorithm>
#include <map>

#include "base/error.h"
#include "model/functions/functions.h"

namespace ingot::language {
namespace {

WeightId take_vector(Interpreter& interpreter, Arguments& arguments, std::string_view name) {
  return interpreter.graph().vector(arguments.take(name).weights().weight);
}

std::optional<WeightId> take_optional_vector(Interpreter& interpreter, Arguments& arguments, std::string_view name) {
  const Object given = arguments.take(name, Object());
  if (given.get<Missing>() != nullptr) return std::nullopt;
  return interpreter.graph().vector(given.weights().weight);
}

Linear::Segment segment_of(Interpreter& interpreter, const Object& object) {
  const Weights weights = object.weights();
  Linear::Segment segment{interpreter.graph().matrix(weights.weight)};
  if (weights.bias) segment.bias = interpreter.graph().vector(*weights.bias);
  return segment;
}

Object route(Interpreter& interpreter, Arguments& arguments) {
  const Activation logits = arguments.take_activation("logits");
  Route op{.count = arguments.take("count").integer()};
  const std::string scoring = arguments.take("scoring", std::string("softmax")).as<std::string>();
  if (scoring != "softmax" && scoring != "sigmoid") fail("scoring must be softmax or sigmoid, not '{}'", scoring);
  op.scoring = scoring == "softmax" ? Route::Scoring::kSoftmax : Route::Scoring::kSigmoid;
  op.normalized = arguments.take("normalized", true).as<bool>();
  op.epsilon = arguments.take_float("epsilon", 0);
  op.selection_bias = take_optional_vector(interpreter, arguments, "selection_bias");
  op.groups = arguments.take("groups", 1).integer();
  op.groups_kept = arguments.take("groups_kept", op.groups).integer();
  op.gains = take_optional_vector(interpreter, arguments, "gains");
  return interpreter.add_node(op, {logits});
}

// Calls `function` on stand-ins for the results, and reads back what it computed. Nothing uses those nodes, so the
// builder drops them.
Expression trace(Interpreter& interpreter, const Function& function, const Activation& x, int results) {
  const size_t first_node = interpreter.graph().graph().nodes.size();
  Expression expression;
  std::map<ValueId, int> terms;
  List stand_ins;
  for (int index = 0; index < results; ++index) {
    const Activation stand_in = interpreter.add_node(Gather{{0}}, {x});
    terms[stand_in.id] = expression.add({.op = Term::Op::kResult, .index = index});
    stand_ins.emplace_back(stand_in);
  }
  Arguments arguments(function.name, stand_ins, {});
  const ValueId output = function.call(arguments).as<Activation>().id;
  arguments.finish();

  constexpr size_t kMaxTerms = 64;
  for (const Node& node : std::span(interpreter.graph().graph().nodes).subspan(first_node + results)) {
    const auto* compute = std::get_if<Compute>(&node.op);
    const auto is_traced = [&](ValueId input) { return terms.contains(input); };
    const auto is_vector = [](const Term& term) { return term.op == Term::Op::kVector; };
    if (compute == nullptr || compute->expression.reduces() ||
        std::ranges::any_of(compute->expression.terms, is_vector) || !std::ranges::all_of(node.inputs, is_traced) ||
        expression.terms.size() > kMaxTerms) {
      fail("an expert's activation must be at most {} terms of element-wise arithmetic on its arguments", kMaxTerms);
    }
    terms[node.outputs[0]] =
        expression.append(compute->expression, [&](int input) { return terms[node.inputs[input]]; });
  }
  if (!terms.contains(output)) fail("an expert's activation must be made from its arguments");
  expression.terms.resize(terms[output] + 1);
  return expression;
}

Object experts(Interpreter& interpreter, Arguments& arguments) {
  const Activation x = arguments.take_activation("x"), choices = arguments.take_activation("route");
  const Object up = arguments.take("up"), activation = arguments.take("activation");
  require_between("the count of an expert's up projections", up.as<List>().size(), 1, 2);
  Experts op{.down = segment_of(interpreter, arguments.take("down"))};
  for (const Object& weights : up.as<List>()) op.up.push_back(segment_of(interpreter, weights));
  op.activation = trace(interpreter, activation.as<Function>(), x, op.up.size());
  return interpreter.add_node(op, {x, choices});
}

Object convolve(Interpreter& interpreter, Arguments& arguments) {
  const Activation x = arguments.take_activation("x");
  const Weights weights = arguments.take("weights").weights();
  Convolution op{.taps = static_cast<int>(weights.weight.columns()),
                 .weight = interpreter.graph().vector(weights.weight)};
  if (weights.bias) op.bias = interpreter.graph().vector(*weights.bias);
  return interpreter.add_node(op, {x}, x.head);
}

Object delta_rule(Interpreter& interpreter, Arguments& arguments) {
  const std::vector<Activation> inputs = {arguments.take_activation("qkv"), arguments.take_activation("a"),
                                          arguments.take_activation("b")};
  DeltaRule op{.value_heads = inputs[1].width};
  op.rate = take_vector(interpreter, arguments, "rate");
  op.bias = take_vector(interpreter, arguments, "bias");
  op.key_heads = arguments.take("key_heads").integer();
  op.key_width = arguments.take("key_width").integer();
  op.value_width = arguments.take("value_width").integer();
  op.tiled = arguments.take("tiled", false).as<bool>();
  return interpreter.add_node(op, inputs, op.value_width);
}

Object selective_scan(Interpreter& interpreter, Arguments& arguments) {
  const std::vector<Activation> inputs = {arguments.take_activation("x"), arguments.take_activation("step"),
                                          arguments.take_activation("b"), arguments.take_activation("c")};
  const SelectiveScan op{.state_width = inputs[2].head, .rate = take_vector(interpreter, arguments, "rate")};
  return interpreter.add_node(op, inputs);
}

}  // namespace

void define_mixer_functions(Interpreter& interpreter) {
  interpreter.define_function("route", std::bind_front(route, std::ref(interpreter)));
  interpreter.define_function("experts", std::bind_front(experts, std::ref(interpreter)));
  interpreter.define_function("convolve", std::bind_front(convolve, std::ref(interpreter)));
  interpreter.define_function("delta_rule", std::bind_front(delta_rule, std::ref(interpreter)));
  interpreter.define_function("selective_scan", std::bind_front(selective_scan, std::ref(interpreter)));
}

}  // namespace ingot::language
