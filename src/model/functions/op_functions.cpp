#include <cmath>

#include "base/error.h"
#include "model/functions/functions.h"

namespace ingot::language {
namespace {

Activation take_activation(Arguments& arguments, std::string_view name) {
  return arguments.take(name).as<Activation>();
}

float take_float(Arguments& arguments, std::string_view name, double otherwise) {
  return arguments.take(name, otherwise).as<double>();
}

void forbid_bias(const Weights& weights) {
  if (weights.bias) fail("the model has no place for tensor {}", weights.bias->name);
}

Object embed(Interpreter& interpreter, Embed::Index index, Arguments& arguments) {
  const Weights table = arguments.take("table").weights();
  forbid_bias(table);
  return interpreter.add_node(Embed{interpreter.graph().matrix(table.weight), index, take_float(arguments, "scale", 1)},
                              {});
}

// `bias` says whether there must be one. Left out, the checkpoint decides.
std::optional<WeightId> take_bias(Interpreter& interpreter, const Weights& weights, Arguments& arguments) {
  const bool wanted = arguments.take("bias", weights.bias.has_value()).as<bool>();
  if (!wanted) {
    forbid_bias(weights);
    return std::nullopt;
  }
  if (!weights.bias) fail("the bias of tensor {} is missing", weights.weight.name);
  return interpreter.graph().vector(*weights.bias);
}

Object linear(Interpreter& interpreter, Arguments& arguments) {
  const Activation x = take_activation(arguments, "x");
  const Weights weights = arguments.take("weights").weights();
  const Linear::Segment segment{interpreter.graph().matrix(weights.weight), take_bias(interpreter, weights, arguments)};
  return interpreter.add_node(Linear{.segments = {segment}}, {x});
}

Object heads(Interpreter& /*interpreter*/, Arguments& arguments) {
  Activation x = take_activation(arguments, "x");
  x.head = arguments.take("width").integer();
  if (x.head <= 0 || x.width % x.head != 0) fail("a width of {} cannot be cut into heads of {}", x.width, x.head);
  return x;
}

Object normalize(Interpreter& interpreter, bool centered, Arguments& arguments) {
  const Activation x = take_activation(arguments, "x");
  const Object gain = arguments.take("weights");
  Normalization norm{.group = x.head, .centered = centered};
  norm.epsilon = arguments.take("epsilon").as<double>();
  if (gain.get<Missing>() == nullptr) {
    const Weights weights = gain.weights();
    norm.gain = interpreter.graph().vector(weights.weight);
    norm.bias = take_bias(interpreter, weights, arguments);
  }
  return interpreter.add_node(Norm{norm}, {x}, x.head);
}

Object rotation(Interpreter& interpreter, Arguments& arguments) {
  Rotation rotation{.frequencies = arguments.take("frequencies").floats()};
  rotation.scale = take_float(arguments, "scale", 1);
  rotation.interleaved = arguments.take("interleaved", false).as<bool>();
  const Object axes = arguments.take("axes", List{});
  for (const Object& axis : axes.as<List>()) rotation.axes.push_back(std::min<unsigned>(axis.integer(), UINT8_MAX));
  interpreter.charge(rotation.frequencies.size() + rotation.axes.size());
  return rotation;
}

Object rope(Interpreter& interpreter, Arguments& arguments) {
  const Activation x = take_activation(arguments, "x");
  Rotation rotation = arguments.take("rotation").as<Rotation>();
  rotation.head_width = x.head;
  interpreter.charge(rotation.frequencies.size());
  return interpreter.add_node(Rope{rotation}, {x}, x.head);
}

Object attention(Interpreter& interpreter, Arguments& arguments) {
  std::vector<Activation> inputs = {take_activation(arguments, "q")};
  const Object keys = arguments.take("k", Object());
  Attention op{.heads = inputs[0].width / inputs[0].head};
  if (keys.exists()) {
    const Activation k = inputs.emplace_back(keys.as<Activation>());
    const Activation v = inputs.emplace_back(take_activation(arguments, "v"));
    op.cache = interpreter.graph().cache({k.width / k.head, k.head, v.head, arguments.take("window", 0).integer()});
  } else {
    const std::optional<SlotId> shared = take_activation(arguments, "share").cache;
    if (!shared) fail("'share' must be the result of an earlier attention()");
    op.cache = *shared;
  }
  op.scale = take_float(arguments, "scale", 1 / std::sqrt(inputs[0].head));
  op.soft_cap = take_float(arguments, "soft_cap", 0);
  if (op.soft_cap < 0) fail("a soft cap cannot be {}", op.soft_cap);
  if (const Object sinks = arguments.take("sinks", Object()); sinks.get<Missing>() == nullptr) {
    op.sink_logits = interpreter.graph().vector(sinks.weights().weight);
  }
  Activation result = interpreter.add_node(op, inputs);
  result.cache = op.cache;
  return result;
}

}  // namespace

void define_op_functions(Interpreter& interpreter) {
  const auto define = [&](const std::string& name, auto function, auto... settings) {
    interpreter.define_function(name, std::bind_front(function, std::ref(interpreter), settings...));
  };
  define("embed", embed, Embed::Index::kToken);
  define("embed_positions", embed, Embed::Index::kPosition);
  define("linear", linear);
  define("heads", heads);
  define("rms_norm", normalize, false);
  define("layer_norm", normalize, true);
  define("rotation", rotation);
  define("rope", rope);
  define("attention", attention);
}

}  // namespace ingot::language
