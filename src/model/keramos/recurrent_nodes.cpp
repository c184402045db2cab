// Lowers the recurrent nodes: to a tuned op where there is one, and otherwise to a recurrence that is written here.
#include <algorithm>

#include "graph/validation.h"
#include "model/keramos/lowering.h"

namespace ingot::keramos {
namespace {

using Outputs = std::vector<ValueId>;

const Json& slot_of(const Site& site) {
  const Json& slots = site.model.document["block"]["state"];
  return *std::find_if(slots.begin(), slots.end(), [&](const Json& slot) { return slot["name"] == site["state"]; });
}

Outputs written(const Site& site, const Json& bodies) {
  return {add_recurrence(site, bodies, site.inputs, &slot_of(site))};
}

Outputs linear_attention(const Site& site) {
  const auto feature = [](std::string_view name) {
    return formatted("where({0}[h,e], {0}[h,e] + 1, exp({0}[h,e]) - 1 + 1)", name);
  };
  return written(
      site, {{"index", {{"h", site["heads"]}, {"e", site["head_dim"]}}},
             {"inputs", Json::array({"q[h,e]", "k[h,e]", "v[h,e]"})},
             {"let", Json::array({"key[h,e] = " + feature("k")})},
             {"update", Json::array({"num[h,e] = num[h,e] + key[h,e] * v[h,e]", "den[h,e] = den[h,e] + key[h,e]"})},
             {"readout", formatted("y[h,e] = {} * num[h,e] / max(den[h,e], {})", feature("q"),
                                   literal(site.number("den_floor")))}});
}

Outputs ssm_scan(const Site& site) {
  return written(site,
                 {{"index", {{"i", site["n"]}, {"j", site["n"]}, {"one", 1}}},
                  {"inputs", Json::array({"u[i]"})},
                  {"weights", {{"a[i,j]", site["a"]}, {"b[i]", site["b"]}, {"c[i]", site["c"]}, {"d[one]", site["d"]}}},
                  {"update", Json::array({"s[i] = sum(j, a[i,j] * s[j]) + b[i] * u[i]"})},
                  {"readout", "y[i] = c[i] * s[i] + d[0] * u[i]"}});
}

Outputs conv1d_causal(const Site& site) {
  const int channels = site.integer("channels"), taps = site.integer("kernel");
  site.require_width(0, channels);
  require_state(slot_of(site), 1, "x", {taps - 1, channels}, false);
  const Convolution op{.taps = taps,
                       .weight = *site.vector("weight", int64_t{channels} * taps, 37),
                       .bias = site.vector("bias", channels, 37)};
  // The tuned op cannot pass over a row.
  if (!site.model.active && taps <= kMaxTaps) return {site.add(op, site.inputs)};
  const Outputs sums =
      written(site, {{"index", {{"c", channels}, {"tap", taps}, {"past", taps - 1}}},
                     {"inputs", Json::array({"u[c]"})},
                     {"weights", {{"w[c,tap]", site["weight"]}}},
                     {"let", Json::array({formatted("seen[tap,c] = where({} - tap, x[tap,c], u[c])", taps - 1)})},
                     {"update", Json::array({"x[past,c] = seen[past + 1,c]"})},
                     {"readout", "y[c] = sum(tap, w[c,tap] * seen[tap,c])"}});
  return {op.bias ? site.compute("x + a", sums, {*op.bias}) : sums[0]};
}

Outputs selective_scan(const Site& site) {
  const int channels = site.integer("channels"), cells = site.integer("d_state");
  for (const int input : {0, 1, 2, 3}) site.require_width(input, input < 2 ? channels : cells);
  require_state(slot_of(site), 1, "s", {channels, cells}, false);
  std::vector<ValueId> inputs = site.inputs;
  if (site.flag("dt_softplus", true)) {
    inputs[1] = site.add(Compute{{{{.op = Term::Op::kInput, .index = 0}, {Term::Op::kSoftplus, 0}}}}, {inputs[1]});
  }
  // A step of 0 leaves the state as it is.
  if (site.model.active) inputs[1] = site.compute("where(a, x, 0)", {inputs[1], *site.model.active});
  const SelectiveScan op{.state_width = cells, .rate = *site.vector("a", int64_t{channels} * cells, 37)};
  const ValueId y = site.add(op, inputs);
  const std::optional<WeightId> skip = site.vector("d", channels, 37);
  return {skip ? site.compute("x + b * a", {y, inputs[0]}, {*skip}) : y};
}

}  // namespace

Lowerers recurrent_lowerers() {
  return {{"linear_attention", linear_attention},
          {"ssm_scan", ssm_scan},
          {"conv1d_causal", conv1d_causal},
          {"selective_scan", selective_scan},
          {"recurrence", [](const Site& site) { return written(site, site.json()); }}};
}

}  // namespace ingot::keramos
