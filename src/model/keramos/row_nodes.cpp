// Lowers the nodes that take each row by itself.
#include <algorithm>
#include <numeric>

#include "checkpoint/checkpoint.h"
#include "model/keramos/lowering.h"

namespace ingot::keramos {
namespace {

using Outputs = std::vector<ValueId>;
using enum Term::Op;

// `upper`, and then the rows of `lower`, decoded as they are read.
Tensor one_above_another(const Tensor& upper, const Tensor& lower) {
  const auto read_rows = [upper, lower](int64_t row, std::span<std::byte> out) {
    std::vector<float> values(upper.columns());
    for (; !out.empty(); ++row, out = out.subspan(values.size() * sizeof(float))) {
      row < upper.rows() ? upper.read_floats(row, values) : lower.read_floats(row - upper.rows(), values);
      std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
    }
  };
  return {upper.name + " and " + lower.name,
          &kF32,
          std::string(kF32.name),
          {upper.rows() + lower.rows(), upper.columns()},
          read_rows};
}

Outputs embedding(const Site& site) {
  Tensor table = site.tensor(site["weight"]);
  if (site.has("state_weight")) {
    const Entry model(site.model.document["model"], 0), metadata(site.model.checkpoint.config, 0);
    table = one_above_another(
        site.tensor(site["weight"], {model.integer("vocab"), model.integer("d")}, 28),
        site.tensor(site["state_weight"], {metadata.integer("paperkiln.state_tokens.k"), model.integer("d")}, 28));
  }
  return {site.add(Embed{site.graph.matrix(table)}, {})};
}

Outputs pos_embedding(const Site& site) {
  const Tensor table = site.tensor(site["weight"]);
  site.require_width(0, table.columns());
  return {
      site.compute("x + a", {site.inputs[0], site.add(Embed{site.graph.matrix(table), Embed::Index::kPosition}, {})})};
}

Outputs linear(const Site& site) {
  const Tensor weight =
      site.tensor(site[site.has("tied_to") && !site.has_tensor(site["weight"]) ? "tied_to" : "weight"]);
  site.require_width(0, weight.columns());
  // A GGUF may leave out a dimension of 1.
  const WeightId matrix =
      weight.shape.size() == 1 ? site.exact_matrix(weight, {1, weight.columns()}) : site.graph.matrix(weight);
  return {site.add(Linear{{{matrix, site.vector("bias", weight.rows(), 37)}}}, site.inputs)};
}

Outputs scale(const Site& site) {
  const WeightId gain = *site.vector("weight", site.width(0), 37);
  const std::optional<WeightId> bias = site.vector("bias", site.width(0), 37);
  return {bias ? site.compute("x * a + b", site.inputs, {gain, *bias}) : site.compute("x * a", site.inputs, {gain})};
}

Outputs split(const Site& site) {
  const auto sizes = site["sizes"].get<std::vector<int64_t>>();
  const int64_t groups = site.integer("groups", 1), group_width = std::reduce(sizes.begin(), sizes.end());
  if (site.width(0) % groups != 0 || site.width(0) / groups != group_width) {
    refuse(37, "a width of {} is not {} times [{}]", site.width(0), groups, joined(sizes));
  }
  Outputs parts;
  for (int first = 0; const int size : sizes) {
    Gather op;
    for (int i = 0; i < groups * size; ++i) op.columns.push_back(i / size * group_width + first + i % size);
    parts.push_back(site.add(std::move(op), site.inputs));
    first += size;
  }
  return parts;
}

Outputs norm(const Site& site) {
  const int group = site.integer("group", site.width(0));
  if (site.width(0) % group != 0) refuse(37, "a group of {} does not divide a width of {}", group, site.width(0));
  Normalization op{group, site.is("op", "layernorm"), site.number("eps"), site.vector("weight", group, 37),
                   site.vector("bias", group, 37)};
  if (const float offset = site.number("weight_offset"); offset != 0) {
    std::vector<float> gains = site.tensor(site["weight"]).floats();
    for (float& gain : gains) gain += offset;
    op.gain = site.graph.vector(site.derived({group}, gains));
  }
  return {site.add(Norm{op}, site.inputs)};
}

Outputs elementwise(const Site& site, std::string_view formula) {
  for (size_t i = 1; i < site.inputs.size(); ++i) site.require_width(i, site.width(0));
  return {site.compute(formula, site.inputs)};
}

Outputs gelu(const Site& site) {
  return elementwise(site, site.is("approx", "tanh") ? "0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))"
                                                     : "0.5 * x * (1 + erf(x * sqrt(0.5)))");
}

Outputs affine(const Site& site) {
  return elementwise(site, formatted("x * {} + {}", literal(site.number("scale")), literal(site.number("shift"))));
}

Outputs mul_col(const Site& site) {
  site.require_width(1, 1);
  return {site.compute("x * a", site.inputs)};
}

Outputs rms_row(const Site& site) {
  return {
      site.column(site.compute(formatted("sqrt(rowmean(x * x) + {})", literal(site.number("eps"))), site.inputs), 0)};
}

Outputs moe_ffn(const Site& site) {
  const int experts = site.integer("n_experts");
  const Shape shape = {experts, site.width(0)};
  const Linear router{{{site.exact_matrix(site.tensor(site["router"], shape, 37), shape)}}};
  const Entry groups(site["groups"], 0);
  Route route{.count = site.integer("top_k"),
              .scoring = site.is("scoring", "sigmoid") ? Route::Scoring::kSigmoid : Route::Scoring::kSoftmax,
              .normalized = site.is("gate_norm", "renorm")};
  if (site.has("selection_bias"))
    route.selection_bias = site.graph.vector(site.tensor(site["selection_bias"], {experts}, 44));
  // Groups of one expert rank as their experts do, and so change no choice.
  if (groups.integer("n", experts) < experts) {
    route.groups = groups.integer("n");
    route.groups_kept = groups.integer("top");
  }
  const auto stack = [&](const char* name) {
    return Linear::Segment{site.graph.matrix(site.tensor(site["experts"][name]))};
  };
  const Expression swiglu{
      {{.op = kResult, .index = 0}, {kSigmoid, 0}, {kMultiply, 0, 1}, {.op = kResult, .index = 1}, {kMultiply, 2, 3}}};
  const Experts op{.up = {stack("gate"), stack("up")}, .activation = swiglu, .down = stack("down")};
  return {site.add(op, {site.inputs[0], site.add(route, {site.add(router, site.inputs)})})};
}

Outputs depth_attend(const Site& site) {
  if (site.inputs.size() == 1) return {site.inputs[0]};
  const int width = site.width(0);
  const float epsilon = site.number("eps", 1e-5F);
  site.vector("weight", width, 37);
  const Linear query{{{site.exact_matrix(site.tensor(site["weight"]), {1, width})}}};
  std::vector<ValueId> scores;
  for (size_t i = 0; i < site.inputs.size(); ++i) {
    site.require_width(i, width);
    const auto [normalized, is_new] = site.model.normalized.try_emplace({site.inputs[i], epsilon});
    if (is_new) normalized->second = site.add(Norm{{.group = width, .epsilon = epsilon}}, {site.inputs[i]});
    scores.push_back(site.add(query, {normalized->second}));
  }
  const ValueId shares = site.compute("exp(x - rowmax(x)) / rowsum(exp(x - rowmax(x)))", {site.concatenate(scores)});
  ValueId total = site.compute("x * a", {site.inputs[0], site.column(shares, 0)});
  for (size_t i = 1; i < site.inputs.size(); ++i)
    total = site.compute("x + a * b", {total, site.inputs[i], site.column(shares, i)});
  return {total};
}

}  // namespace

Lowerers row_lowerers() {
  return {{"embedding", embedding},
          {"pos_embedding", pos_embedding},
          {"linear", linear},
          {"scale", scale},
          {"split", split},
          {"rmsnorm", norm},
          {"layernorm", norm},
          {"gelu", gelu},
          {"silu", [](const Site& site) { return elementwise(site, "x * sigmoid(x)"); }},
          {"sigmoid", [](const Site& site) { return elementwise(site, "sigmoid(x)"); }},
          {"relu", [](const Site& site) { return elementwise(site, "where(x, x, 0)"); }},
          {"add", [](const Site& site) { return elementwise(site, "x + a"); }},
          {"mul", [](const Site& site) { return elementwise(site, "x * a"); }},
          {"sub", [](const Site& site) { return elementwise(site, "x - a"); }},
          {"expr", [](const Site& site) { return elementwise(site, site.text("expr")); }},
          {"affine", affine},
          {"mul_col", mul_col},
          {"rms_row", rms_row},
          {"moe_ffn", moe_ffn},
          {"depth_attend", depth_attend}};
}

}  // namespace ingot::keramos
