#include <cmath>

#include "base/error.h"
#include "model/functions/functions.h"

namespace ingot::language {
namespace {

void forbid_bias(const Weights& weights) {
  if (weights.bias) fail("the model has no place for tensor {}", weights.bias->name);
}

Object embed(Interpreter& interpreter, Embed::Index index, Arguments& arguments) {
  const Weights table = arguments.take("table").weights();
  forbid_bias(table);
  return interpreter.add_node(Embed{interpreter.graph().matrix(table.weight), index, arguments.take_float("scale", 1),
                                    arguments.take("axis", 0).integer()},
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
  const Activation x = arguments.take_activation("x");
  const Weights weights = arguments.take("weights").weights();
  const Linear::Segment segment{interpreter.graph().matrix(weights.weight), take_bias(interpreter, weights, arguments)};
  return interpreter.add_node(Linear{.segments = {segment}}, {x});
}

Object heads(Interpreter& /*interpreter*/, Arguments& arguments) {
  Activation x = arguments.take_activation("x");
  x.head = arguments.take("width").integer();
  if (x.head <= 0 || x.width % x.head != 0) fail("a width of {} cannot be cut into heads of {}", x.width, x.head);
  return x;
}

Object head_linear(Interpreter& interpreter, Arguments& arguments) {
  const Activation x = arguments.take_activation("x");
  const Weights weights = arguments.take("weights").weights();
  forbid_bias(weights);
  Activation y = interpreter.add_node(HeadLinear{interpreter.graph().matrix(weights.weight)}, {x});
  y.head = weights.weight.shape[1];
  return y;
}

// Head by head.
Object concat(Interpreter& interpreter, Arguments& arguments) {
  std::vector<Activation> parts = {arguments.take_activation("x")};
  for (const Object& part : arguments.take_rest()) parts.push_back(part.as<Activation>());
  const int heads = parts[0].width / parts[0].head;
  Gather op;
  for (int head = 0; head < heads; ++head) {
    int first = 0;
    for (const Activation& part : parts) {
      if (part.width != heads * part.head) fail("cannot join {} heads to {}", part.width / part.head, heads);
      interpreter.charge(part.head / 16 + 1);
      for (int column = 0; column < part.head; ++column) op.columns.push_back(first + head * part.head + column);
      first += part.width;
    }
  }
  const int head_width = op.columns.size() / heads;
  return interpreter.add_node(std::move(op), parts, head_width);
}

Object normalize(Interpreter& interpreter, bool centered, Arguments& arguments) {
  const Activation x = arguments.take_activation("x");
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
  rotation.scale = arguments.take_float("scale", 1);
  rotation.interleaved = arguments.take("interleaved", false).as<bool>();
  const Object axes = arguments.take("axes", List{});
  for (const Object& axis : axes.as<List>()) rotation.axes.push_back(std::min<unsigned>(axis.integer(), UINT8_MAX));
  rotation.stretched_frequencies = arguments.take("stretched", List{}).floats();
  interpreter.charge(rotation.frequencies.size() + rotation.axes.size());
  return rotation;
}

Object rope(Interpreter& interpreter, Arguments& arguments) {
  const Activation x = arguments.take_activation("x");
  Rotation rotation = arguments.take("rotation").as<Rotation>();
  rotation.head_width = x.head;
  interpreter.charge(rotation.frequencies.size());
  return interpreter.add_node(Rope{rotation}, {x}, x.head);
}

Object attention(Interpreter& interpreter, Arguments& arguments) {
  std::vector<Activation> inputs = {arguments.take_activation("q")};
  const Object keys = arguments.take("k", Object());
  Attention op{.heads = inputs[0].width / inputs[0].head};
  if (keys.exists()) {
    const Activation k = inputs.emplace_back(keys.as<Activation>());
    const Activation v = inputs.emplace_back(arguments.take_activation("v"));
    op.cache = interpreter.graph().cache({k.width / k.head, k.head, v.head, arguments.take("window", 0).integer()});
  } else {
    const std::optional<SlotId> shared = arguments.take_activation("share").cache;
    if (!shared) fail("'share' must be the result of an earlier attention()");
    op.cache = *shared;
  }
  op.scale = arguments.take_float("scale", 1 / std::sqrt(inputs[0].head));
  op.soft_cap = arguments.take_float("soft_cap", 0);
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
  define("head_linear", head_linear);
  define("heads", heads);
  define("concat", concat);
  define("rms_norm", normalize, false);
  define("layer_norm", normalize, true);
  define("rotation", rotation);
  define("rope", rope);
  define("attention", attention);
}

}  // namespace ingot::language
