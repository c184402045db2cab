// Lowers rope and the two kinds of attention: to the tuned op where that can serve, and otherwise to the general one.
#include <algorithm>
#include <cmath>

#include "checkpoint/checkpoint.h"
#include "model/keramos/lowering.h"

namespace ingot::keramos {
namespace {

using Outputs = std::vector<ValueId>;

// `factors` is nothing, a tensor's name or a list.
std::vector<float> frequencies(const Site& site, const Json& factors) {
  const int rotated = site.integer("n_rot", site.integer("head_dim")), pairs = rotated / 2;
  std::vector<float> values(pairs, 1);
  if (factors.is_array()) values = factors.get<std::vector<float>>();
  if (factors.is_string()) values = site.tensor(factors, {pairs}, 41).floats();
  for (int j = 0; j < pairs; ++j) {
    const float frequency = 1 / std::pow(site.number("theta"), static_cast<float>(2 * j) / static_cast<float>(rotated));
    values[j] = site.number("freq_scale", 1) * frequency / values[j];
  }
  return values;
}

Outputs rope(const Site& site) {
  const int64_t head_width = site.integer("head_dim");
  site.require_width(0, site.integer("heads") * head_width);
  site.require_width(1, site.integer("kv_heads", site.integer("heads")) * head_width);
  const Json& factors = site["freq_factors"];
  Rotation rotation{.frequencies = frequencies(site, factors.is_object() ? factors["short"] : factors),
                    .interleaved = site.is("pairing", "interleaved"),
                    .scale = site.number("attn_factor", 1)};
  if (factors.is_object()) {
    rotation.stretched_frequencies = frequencies(site, factors["long"]);
    int& length = site.model.blueprint.stretch_after;
    if (length != Blueprint().stretch_after && factors["original_ctx"] != length) {
      fail("its original_ctx differs from an earlier node's, and Ingot takes one for the whole model");
    }
    length = factors["original_ctx"].get<int>();
  }
  Outputs turned;
  for (const int input : {0, 1}) {
    // A head as wide as the row turns only the first real one.
    rotation.head_width = site.is("rope_heads", "first") ? site.width(input) : head_width;
    turned.push_back(site.add(Rope{rotation}, {site.inputs[input]}));
  }
  return turned;
}

// A row's turn is the count of whole blocks of state tokens before it. Text is seen only within its turn.
ValueId turn_tags(const Site& site) {
  const int vocabulary = site.model.document["model"]["vocab"].get<int>();
  const int count = Entry(site.model.checkpoint.config, 0).integer("paperkiln.state_tokens.k");
  std::vector<float> ordinals(vocabulary);  // of a token in the block, from 1
  for (int i = 1; i <= count; ++i) ordinals.push_back(i);
  const ValueId ordinal = site.add(Embed{site.graph.matrix(site.derived({vocabulary + count, 1}, ordinals))}, {});
  const Json counter = {
      {"index", {{"o", 1}, {"t", 2}}},
      {"inputs", Json::array({"n[o]"})},
      {"update", Json::array({"run[o] = where(abs(n[o] - run[o] - 1) - 0.5, where(abs(n[o] - 1) - 0.5, 0, 1), n[o])",
                              formatted("turn[o] = turn[o] + where(run[o] - {} + 0.5, 1, 0)", count)})},
      {"readout", "tags[t] = where(t * n[0], 1e30, turn[0])"}};
  return add_recurrence(site, counter, {ordinal}, nullptr);
}

std::optional<ValueId> tags_for(const Site& site) {
  if (const std::optional<ValueId> active = site.model.active) {
    return site.concatenate({site.compute("1", {*active}), *active});
  }
  if (!site.is("mask", "turn_state")) return std::nullopt;
  if (!site.model.turn_tags) site.model.turn_tags = turn_tags(site);
  return site.model.turn_tags;
}

// The buckets are looked up now, which leaves a row for each distance.
GeneralAttention::Table bias_table(const Site& site, const Json& bias, int heads) {
  const auto buckets = bias["buckets"].get<std::vector<int64_t>>();
  const Tensor weight = site.tensor(bias["weight"]);
  if (weight.shape != Shape{weight.rows(), heads} || weight.rows() <= std::ranges::max(buckets)) {
    refuse(39, "tensor {} has shape [{}], and needs a row of {} for each bucket", weight.name, joined(weight.shape),
           heads);
  }
  Tensor table = select_rows(weight, buckets);
  table.name = formatted("{} by buckets {}", weight.name, joined(buckets));
  return {site.graph.vector(table), static_cast<int>(buckets.size()), heads};
}

GeneralAttention::Table relative_table(const Site& site, const Json& name, int rows) {
  const int head_width = site.integer("head_dim");
  const int width = site.tensor(name).columns() == head_width ? head_width : site.width(0);
  return {site.graph.vector(site.tensor(name, {rows, width}, 40)), rows, width};
}

ValueId attend(const Site& site, std::vector<ValueId> inputs, int key_heads) {
  const int heads = site.integer("heads"), window = site.integer("window");
  CacheSlot slot{key_heads, site.graph.width(inputs[1]) / key_heads, site.graph.width(inputs[2]) / key_heads, window};
  GeneralAttention op{.heads = heads, .scale = site.number("scale"), .soft_cap = site.number("softcap")};
  // Pages are freed from the start of a sequence, so a slot that needs its first rows keeps them all.
  if (window > 0 && site.integer("sinks") > 0) {
    op.window = std::exchange(slot.window, 0);
    op.anchors = site.integer("sinks");
  }
  if (site.has("position_bias")) op.bias = bias_table(site, site["position_bias"], heads);
  if (const Entry relative(site["relative_kv"], 0); relative.has("key")) {
    const int rows = relative.integer("max_distance") + 1;
    op.keys = relative_table(site, relative["key"], rows);
    if (relative.has("value")) op.values = relative_table(site, relative["value"], rows);
  }
  if (const std::optional<ValueId> tags = tags_for(site)) {
    inputs.push_back(*tags);
    ++slot.key_width;
  }
  op.cache = site.graph.cache(slot);
  if (op.anchors > 0 || op.bias || op.keys || inputs.size() > 3) return site.add(op, std::move(inputs));
  return site.add(Attention{op.cache, heads, op.scale, op.soft_cap}, std::move(inputs));
}

Outputs attention(const Site& site) {
  const int64_t head_width = site.integer("head_dim");
  for (const int input : {0, 1, 2})
    site.require_width(input, site.integer(input == 0 ? "heads" : "kv_heads") * head_width);
  return {attend(site, site.inputs, site.integer("kv_heads"))};
}

Outputs mla_attention(const Site& site) {
  const int64_t heads = site.integer("heads"), rank = site.integer("kv_rank");
  const int64_t plain = site.integer("qk_nope"), rotated = site.integer("qk_rope");
  for (int input = 0; const int64_t width : {heads * plain, heads * rotated, rank, rotated})
    site.require_width(input++, width);
  const HeadLinear inward{site.graph.matrix(site.tensor(site["k_b"], {heads, rank, plain}, 42))};
  const HeadLinear outward{site.graph.matrix(site.tensor(site["v_b"], {heads, site.integer("v_head_dim"), rank}, 42))};
  const ValueId queries = site.concatenate({site.inputs[1], site.add(inward, {site.inputs[0]})}, heads);
  const ValueId keys = site.concatenate({site.inputs[3], site.inputs[2]});
  return {site.add(outward, {attend(site, {queries, keys, site.inputs[2]}, 1)})};
}

}  // namespace

Lowerers attention_lowerers() { return {{"rope", rope}, {"attention", attention}, {"mla_attention", mla_attention}}; }

}  // namespace ingot::keramos
