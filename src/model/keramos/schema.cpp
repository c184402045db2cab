#include "model/keramos/schema.h"

#include <algorithm>

namespace ingot::keramos {
namespace {

using enum Field::Type;
using enum OpSchema::Slot;

constexpr int kAny = 1 << 20;

Field choice(std::string_view name, std::vector<std::string_view> choices) {
  return {name, kChoice, 5, std::move(choices)};
}

std::vector<OpSchema> op_schemas() {
  const Field weight{"weight", kTensor}, bias{"bias?", kTensor}, eps{"eps", kNumber}, scale{"scale", kNumber};
  const Field heads{"heads", kCount}, head_dim{"head_dim", kCount}, causal{"causal", kFlag, 14};
  const Field window{"window", kNatural, 10}, sinks{"sinks", kNatural, 10};
  const Field indexed{"tensor_index?", kText, 5, {"application"}};
  return {
      {"embedding", 1, 1, {weight, {"state_weight?", kTensor}, indexed}},
      {"pos_embedding", 2, 2, {weight, indexed}},
      {"linear", 1, 1, {weight, bias, {"tied_to?", kTensor}, indexed}},
      {"scale", 1, 1, {weight, bias, indexed}},
      {"split", 1, 1, {{"sizes"}, {"groups?"}}},
      {"rmsnorm", 1, 1, {weight, eps, {"group?", kCount, 10}, {"weight_offset?", kNumber}, indexed}},
      {"layernorm", 1, 1, {weight, {"bias", kTensor}, eps, indexed}},
      {"gelu", 1, 1, {choice("approx", {"tanh", "none"})}},
      {"silu"},
      {"sigmoid"},
      {"relu"},
      {"add", 2, 2},
      {"mul", 2, 2},
      {"sub", 2, 2},
      {"affine", 1, 1, {scale, {"shift", kNumber}}},
      {"mul_col", 2, 2},
      {"rms_row", 1, 1, {eps}},
      {"rope",
       3,
       3,
       {heads,
        head_dim,
        {"theta", kPositive},
        choice("rope_heads", {"all", "first"}),
        choice("pairing", {"interleaved", "neox"}),
        {"kv_heads?", kCount},
        {"n_rot?", kCount, 10},
        {"freq_scale?", kPositive, 10},
        {"freq_factors?"},
        {"attn_factor?", kPositive, 10}}},
      {"attention",
       3,
       3,
       {heads,
        {"kv_heads", kCount},
        head_dim,
        scale,
        causal,
        window,
        sinks,
        choice("mask?", {"causal", "turn_state"}),
        {"position_bias?"},
        {"relative_kv?"},
        {"softcap?", kPositive, 10},
        {"softmax?", kText}},
       kCache},
      {"mla_attention",
       4,
       4,
       {heads,
        {"kv_rank", kCount},
        {"qk_nope", kCount},
        {"qk_rope", kCount},
        {"v_head_dim", kCount},
        {"k_b", kTensor},
        {"v_b", kTensor},
        scale,
        causal,
        window,
        sinks},
       kCache},
      {"moe_ffn",
       1,
       1,
       {{"router", kTensor},
        {"experts"},
        {"n_experts", kCount},
        {"top_k", kCount, 10},
        choice("gate_norm", {"renorm", "raw"}),
        choice("activation", {"silu"}),
        choice("scoring?", {"softmax", "sigmoid"}),
        {"selection_bias?", kTensor},
        {"groups?"},
        {"routing?", kText},
        indexed}},
      {"list", 1, kAny},
      {"append", 2, 2},
      {"depth_attend", 1, kAny, {weight, {"eps?", kNumber}, indexed}},
      {"expr", 1, 23, {{"expr", kText, 8}}},
      {"linear_attention",
       3,
       3,
       {heads, head_dim, choice("feature_map", {"elu_plus_one"}), {"den_floor", kNumber}, causal},
       kRecurrent},
      {"ssm_scan",
       1,
       1,
       {{"n", kCount}, {"a", kTensor}, {"b", kTensor}, {"c", kTensor}, {"d", kTensor}, indexed},
       kRecurrent},
      {"conv1d_causal", 1, 1, {{"channels", kCount, 10}, {"kernel", kCount, 10}, weight, bias, indexed}, kRecurrent},
      {"selective_scan",
       4,
       4,
       {{"channels", kCount}, {"d_state", kCount}, {"a", kTensor}, {"d?", kTensor}, {"dt_softplus?", kFlag}, indexed},
       kRecurrent},
      // Rule 31 is what requires four of these.
      {"recurrence",
       1,
       kAny,
       {{"index?"}, {"inputs?"}, {"weights?"}, {"init?"}, {"let?"}, {"update?"}, {"readout?"}, indexed},
       kRecurrent},
      {"depth_route",
       1,
       1,
       {weight,
        choice("route", {"token_choice"}),
        choice("gate", {"score", "none"}),
        {"n_rec", kCount, 20},
        {"step", kNumber, 20}}},
  };
}

}  // namespace

const OpSchema* find_op_schema(std::string_view name) {
  static const std::vector<OpSchema> kSchemas = op_schemas();
  const auto found = std::ranges::find(kSchemas, name, &OpSchema::name);
  return found == kSchemas.end() ? nullptr : &*found;
}

std::span<const Field> cache_slot_fields() {
  static const std::vector<Field> kFields = {{"name", kText},
                                             {"kind", kText},
                                             {"heads", kCount, 12},
                                             {"kv_heads", kCount, 12},
                                             {"head_dim", kCount, 12},
                                             {"max_len", kCount, 12},
                                             {"window", kNatural, 12},
                                             {"sinks", kNatural, 12},
                                             {"dtype?", kText, 5, {"f32"}},
                                             {"evict?", kText, 5, {"turn_state"}},
                                             {"kv_rows?", kText, 5, {"active"}}};
  return kFields;
}

}  // namespace ingot::keramos
