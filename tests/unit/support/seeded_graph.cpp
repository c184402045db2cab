#include "support/seeded_graph.h"

#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "base/half.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/packed_tensors.h"
#include "model/adapters.h"
#include "model/blueprint.h"

namespace ingot::testing {
namespace {

// Where a block keeps its f16 scale, and then perhaps its offset; any other bytes are valid.
struct ScaleField {
  int byte;
  float unit_deviation;  // of the weights, when the scale is 1
  float offset = 0;      // in scales, that centres them
};

const std::map<std::string_view, ScaleField> kScaleFields = {
    {"Q8_0", {0, 74}},         {"Q4_0", {0, 4.6F}},   {"Q5_0", {0, 9.2F}},        {"Q4_K", {0, 260, 7.5F}},
    {"Q5_K", {0, 530, 15.5F}}, {"Q6_K", {208, 1370}}, {"Q4_1", {0, 4.6F, -7.5F}}, {"Q5_1", {0, 9.2F, -15.5F}},
    {"Q2_K", {80, 14, 1.5F}},  {"Q3_K", {108, 43}},   {"IQ4_NL", {0, 67}},        {"IQ4_XS", {0, 1240}},
    {"IQ1_S", {0, 7.5F}},      {"IQ2_XXS", {0, 52}},  {"IQ2_XS", {0, 55}},        {"IQ2_S", {0, 55}},
    {"IQ3_XXS", {0, 140}},     {"IQ3_S", {0, 140}},   {"TQ1_0", {52, 0.8F}},      {"TQ2_0", {64, 1.2F}},
};

template <typename Number>
void put(std::byte* at, Number value) {
  std::memcpy(at, &value, sizeof value);
}

// For the types whose scales are not one f16 at one place. Returns false for the others.
bool fill_small_scales(const StorageType& type, float deviation, std::mt19937& random, std::byte* block) {
  const int exponent = std::ilogb(deviation);
  if (type.name.starts_with("TRELLIS")) {
    put(block, static_cast<uint8_t>(8 * (26 + exponent) + random() % 8));
  } else if (type.name.ends_with("NVFP4")) {
    for (int i = 0; i < type.block_values / 16; ++i)
      put<uint8_t>(block + i, 8 * std::max(0, 5 + exponent) + random() % 8);
  } else if (type.name == "IQ1_M") {
    const uint16_t scale = f16_from_float(deviation / 7.5F);
    for (int i = 0; i < 4; ++i) put<uint8_t>(block + 49 + 2 * i, (scale >> 4 * i & 15) << 4 | random() % 16);
  } else if (type.name.starts_with("A")) {
    const float scale = std::ldexp(1.0F + random() % 2, exponent + 1 - type.codec->bits);
    const std::array both = {scale, -scale * (1 << (type.codec->bits - 1))};
    narrow(*find_storage_type(type.name.substr(type.name.rfind('_') + 1)), both, {block, 8});
  } else {
    return false;
  }
  return true;
}

void fill_block(const StorageType& type, float deviation, std::mt19937& random, std::byte* block) {
  if (!type.codec) {
    const float value = std::normal_distribution<float>(0, deviation)(random);
    if (&type == &kF32) return put(block, value);
    return put(block, &type == &kF16 ? f16_from_float(value) : bf16_from_float(value));
  }
  for (int i = 0; i < type.block_bytes; ++i) block[i] = static_cast<std::byte>(random());
  if (type.name == "MXFP4") return put(block, static_cast<uint8_t>(125 + std::ilogb(deviation) + random() % 2));
  if (fill_small_scales(type, deviation, random, block)) return;
  const ScaleField& field = kScaleFields.at(type.name);
  const float scale = deviation / field.unit_deviation * std::uniform_real_distribution(0.5F, 1.5F)(random);
  put(block + field.byte, f16_from_float(field.offset == 0 && random() % 2 == 0 ? -scale : scale));
  if (field.offset != 0) put(block + field.byte + 2, f16_from_float(scale * field.offset));
}

}  // namespace

Tensor SeededGraph::random_tensor(const StorageType& type, Shape shape, float deviation) {
  if (deviation == 0) deviation = 1 / std::sqrt(static_cast<float>(shape.back()));
  std::vector<std::byte> bytes(type.bytes(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies())));
  for (size_t at = 0; at < bytes.size(); at += type.block_bytes) fill_block(type, deviation, random_, &bytes[at]);
  return tensor_from_bytes("tensor" + std::to_string(tensors_++), type, std::move(shape), std::move(bytes));
}

WeightId SeededGraph::random_vector(int length, float mean) {
  const Tensor noise = random_tensor(kF32, {length}, 0.3F);
  std::vector<float> values = noise.floats();
  for (float& value : values) value += mean;
  return vector(tensor_from_floats(noise.name, {length}, values));
}

ValueId SeededGraph::embed(int width, const StorageType& type) {
  return add(Embed{.table = matrix(random_tensor(type, {kSeededVocabulary, width}, 1))}, {});
}

ValueId SeededGraph::linear(ValueId x, int width, const StorageType& type, bool bias) {
  Linear::Segment segment{.weight = matrix(random_tensor(type, {width, this->width(x)}))};
  if (bias) segment.bias = random_vector(width);
  return add(Linear{.segments = {segment}}, {x});
}

ValueId SeededGraph::norm(ValueId x, int group, bool centered) {
  if (group == 0) group = width(x);
  Normalization normalization{.group = group, .centered = centered, .epsilon = 1e-5F, .gain = random_vector(group, 1)};
  if (centered) normalization.bias = random_vector(group);
  return add(Norm{normalization}, {x});
}

ValueId SeededGraph::rope(ValueId x, int head_width, int pairs, bool interleaved) {
  if (pairs == 0) pairs = head_width / 2;
  Rotation rotation{.head_width = head_width, .interleaved = interleaved, .scale = 1.1F};
  for (int j = 0; j < pairs; ++j) rotation.frequencies.push_back(std::pow(1e4F, -static_cast<float>(j) / pairs));
  return add(Rope{rotation}, {x});
}

ValueId SeededGraph::compute(Term::Op op, std::vector<ValueId> inputs) {
  Expression expression;
  const auto input = [&](int i) {
    return i < inputs.size() ? expression.add({.op = Term::Op::kInput, .index = i}) : -1;
  };
  expression.add({.op = op, .a = input(0), .b = input(1), .c = input(2)});
  return add(Compute{expression}, std::move(inputs));
}

ValueId SeededGraph::with_vector(Term::Op op, ValueId x, int length) {
  const Term input{.op = Term::Op::kInput, .index = 0},
      gain{.op = Term::Op::kVector, .index = random_vector(length, 1)};
  return add(Compute{{{input, gain, {.op = op, .a = 0, .b = 1}}}}, {x});
}

ValueId SeededGraph::latent_attention(int heads, int rotated, int rank) {
  const int key_width = rotated + rank;
  const ValueId latent = embed(rank);
  Gather both{std::vector<int32_t>(key_width)};
  std::iota(both.columns.begin(), both.columns.end(), 0);
  const ValueId keys = rope(add(both, {embed(rotated), latent}), key_width, rotated / 2);
  return add(Attention{cache({1, key_width, rank}), heads, 0.1F}, {embed(heads * key_width), keys, latent});
}

ValueId SeededGraph::decoder(const DecoderShape& shape) {
  using enum Term::Op;
  const StorageType& type = *shape.type;
  const int head = shape.head_width;
  ValueId x = embed(shape.width, type);
  if (shape.convolves) x = add(Convolution{.taps = 4, .weight = random_vector(4 * shape.width, 0.3F)}, {x});
  for (int layer = 0; layer < shape.layers; ++layer) {
    ValueId h = norm(x);
    const ValueId q = rope(norm(linear(h, shape.heads * head, type), head), head);
    const ValueId k = rope(norm(linear(h, shape.key_heads * head, type), head), head);
    const ValueId v = linear(h, shape.key_heads * head, type, true);
    const SlotId slot = cache({shape.key_heads, head, head, layer % 2 == 0 ? shape.window : 0});
    const Attention attention{.cache = slot, .heads = shape.heads, .scale = 1 / std::sqrt(static_cast<float>(head))};
    x = compute(kAdd, {x, linear(add(attention, {q, k, v}), shape.width, type)});
    h = norm(x);
    const ValueId gate = linear(h, shape.hidden, type);
    const ValueId silu = compute(kMultiply, {gate, compute(kSigmoid, {gate})});
    x = compute(kAdd, {x, linear(compute(kMultiply, {silu, linear(h, shape.hidden, type)}), shape.width, type)});
  }
  return linear(norm(x), kSeededVocabulary, type);
}

Graph build(const Recipe& recipe) {
  SeededGraph graph;
  const ValueId output = recipe(graph);
  return std::move(graph).finish(output);
}

Graph with_seeded_adapters(Graph graph, int count) {
  SeededGraph random(2);
  Blueprint blueprint{.graph = std::move(graph)};
  std::vector<Adapter> adapters(count);
  for (const Node& node : blueprint.graph.nodes) {
    if (!std::holds_alternative<Linear>(node.op)) continue;
    const Tensor& matrix = blueprint.graph.weights[std::get<Linear>(node.op).segments[0].weight];
    blueprint.sources.bound[matrix.name] = {.name = matrix.name + ".weight", .shape = matrix.shape};
    for (int rank = 4; Adapter& adapter : adapters) {
      adapter.updates[matrix.name] = {random.random_tensor(kF32, {rank, matrix.columns()}),
                                      random.random_tensor(kF32, {matrix.rows(), rank}), 0.3F};
      rank += 3;
    }
  }
  add_adapters(blueprint, adapters);
  return blueprint.graph;
}

Graph unusual_graph() {
  Json document = Json::parse(R"json({
    "ir_version": 1, "family_hint": "", "model": {"vocab": 48, "d": 48, "n_layers": 3, "ctx": 512, "dtype": "f32"},
    "embed": {"nodes": [{"op": "embedding", "in": ["tokens"], "weight": "tokens", "out": "x"}]},
    "block": {"repeat": 3, "state": [
      {"name": "matrix", "kind": "recurrent", "op": "recurrence", "dtype": "f32",
       "tensors": [{"name": "S", "shape": [2, 24, 24], "init": "body"}]},
      {"name": "s4", "kind": "recurrent", "op": "ssm_scan", "dtype": "f32",
       "tensors": [{"name": "s", "shape": [48], "init": 0}]}],
    "nodes": [
      {"op": "depth_route", "in": ["x"], "weight": "router", "route": "token_choice", "n_rec": 2, "gate": "none",
       "step": {"per_layer": [-1, 0, 1]}, "out": "depth"},
      {"op": "split", "in": ["x"], "sizes": [24, 24], "out": ["k", "v"]},
      {"op": "attention", "in": ["x", "k", "v"], "state": "a", "out": "a", "window": 70, "sinks": 3, "softcap": 4,
       "position_bias": {"weight": "bias", "buckets": [0, 1, 2, 2, 3]}},
      {"op": "attention", "in": ["a", "v", "k"], "state": "b", "out": "b", "window": 20, "sinks": 0,
       "relative_kv": {"key": "keys", "value": "values", "max_distance": 6}},
      {"op": "recurrence", "in": ["x", "b"], "state": "matrix", "out": "r", "index": {"h": 2, "e": 24, "f": 24},
       "inputs": ["k[h,e]", "v[h,f]"], "weights": {"w[h,e]": "b"}, "init": ["S[h,e,f] = w[h,e] / (1 + f)"],
       "update": ["S[h,e,f] = 0.8 * S[h,e - 1,f] + tanh(k[h,e]) * v[h,f]"],
       "readout": "y[h,f] = sum(e, S[h,e,f] * w[h,e])"},
      {"op": "ssm_scan", "in": ["r"], "state": "s4", "out": "s", "n": 48, "a": "a", "b": "b", "c": "b", "d": "d"},
      {"op": "expr", "in": ["x", "a", "b", "r", "s"], "expr": "x + a + b + 0.2 * (c + d)", "out": "x"}]},
    "head": {"nodes": [{"op": "expr", "in": ["x"], "expr": "x", "out": "logits"}]}})json");
  for (Json& node : document["block"]["nodes"]) {
    if (node["op"] != "attention") continue;
    Json slot = {{"heads", 4}, {"kv_heads", 2}, {"head_dim", 12}, {"window", node["window"]}, {"sinks", node["sinks"]}};
    node.update(slot);
    node.update({{"scale", 0.2}, {"causal", true}});
    slot.update({{"name", node["state"]}, {"kind", "kv"}, {"max_len", 512}, {"kv_rows", "active"}});
    document["block"]["state"].push_back(slot);
  }
  Checkpoint checkpoint{.config = {{"general.architecture", "paperkiln"},
                                   {"paperkiln.ir_version", 1},
                                   {"paperkiln.ir", document.dump()}}};
  const std::map<std::string, Shape> shapes = {{"tokens", {kSeededVocabulary, 48}},
                                               {"router", {2, 48}},
                                               {"bias", {4, 4}},
                                               {"keys", {7, 12}},
                                               {"values", {7, 48}},
                                               {"a", {48, 48}},
                                               {"b", {48}},
                                               {"d", {1}}};
  SeededGraph seeded;
  for (const auto& [name, shape] : shapes) {
    checkpoint.tensors[name] = seeded.random_tensor(kF32, shape, name == "a" ? 0.05F : 0.5F);
  }
  return compile_blueprint(checkpoint).graph;
}

}  // namespace ingot::testing
