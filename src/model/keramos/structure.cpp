// Checks the form of a document, of each node and of each slot, so that later code can read them without checking.
#include <algorithm>
#include <cmath>

#include "model/keramos/document.h"
#include "model/keramos/schema.h"

namespace ingot::keramos {
namespace {

using enum Field::Type;

constexpr int kMaxApplications = 4096;

// The rules that a member breaks by being unknown, and by being absent.
struct MemberRules {
  int unknown = 1, missing = 1;
};

bool is_positive(const Json& value) { return value.is_number() && static_cast<float>(value.get<double>()) > 0; }

template <typename Test>
bool is_list_of(const Json& value, const Test& test) {
  return value.is_array() && !value.empty() && std::all_of(value.begin(), value.end(), test);
}

bool is_name(const Json& value) { return value.is_string() && !value.get_ref<const std::string&>().empty(); }
bool is_count(const Json& value) { return is_integer(value, 1); }
bool is_natural(const Json& value) { return is_integer(value, 0); }

// Checks the members of one object. Within the block, it knows how many applications there are.
class Checker {
 public:
  explicit Checker(int applications = 0) : applications_(applications) {}

  void members(const Json& object, std::string_view what, std::span<const Field> fields, MemberRules rules = {}) const {
    if (!object.is_object()) refuse(rules.unknown, "{} must be an object, not {}", what, shown(object));
    for (const auto& [key, value] : object.items()) {
      const auto field = std::ranges::find(fields, key, &Field::key);
      if (field == fields.end()) refuse(rules.unknown, "{} cannot have {}", what, shown(key));
      if (!value.is_null() || !field->optional()) member(*field, value);
    }
    for (const Field& field : fields) {
      if (!field.optional() && !object.contains(field.name)) refuse(rules.missing, "{} lacks '{}'", what, field.name);
    }
  }

  void members(const Json& object, std::string_view what, std::initializer_list<Field> fields, int rule = 1) const {
    members(object, what, std::span(fields), {rule, rule});
  }

  void node(const Json& node) const {
    const Json* name = find_member(node, "op");
    const OpSchema* op = name != nullptr && name->is_string() ? find_op_schema(name->get<std::string>()) : nullptr;
    if (op == nullptr) refuse(name != nullptr ? 4 : 1, "there is no op {}", shown(name != nullptr ? *name : Json()));
    if (applications_ == 0 && op->slot != OpSchema::Slot::kNone) refuse(11, "only the block can keep a state");
    if (applications_ == 0 && node.contains("apply")) refuse(43, "only the block's nodes can have 'apply'");
    if (op->name == "depth_route" && (applications_ == 0 || !node.contains("out"))) {
      refuse(20, "depth_route must be in the block, and have an 'out'");
    }
    std::vector<Field> fields = op->fields;
    fields.insert(fields.end(), {{"op"}, {"in"}, {"out"}});
    if (op->slot != OpSchema::Slot::kNone) {
      fields.push_back({"state", kText, 11});
    } else if (op->name != "depth_route") {
      fields.push_back({"apply?", kFlag, 43});
    }
    members(node, "it", fields, {.unknown = 4, .missing = 8});
    check_arity(*op, node);
    check_structures(op->name, node);
    for (int application = 0; application < std::max(1, applications_); ++application) {
      check_values(op->name, Entry(node, application));
    }
  }

  void slot(const Json& slot) const {
    const Json* kind = find_member(slot, "kind");
    if (kind == nullptr || (*kind != "kv" && *kind != "recurrent")) refuse(11, "its kind must be kv or recurrent");
    if (*kind == "kv") {
      if (slot.contains("kv_from")) refuse(22, "'kv_from' is reserved");
      return members(slot, "it", cache_slot_fields(), {.unknown = 1, .missing = 12});
    }
    const std::vector<Field> fields = {
        {"name", kText}, {"kind"}, {"op", kText, 13}, {"dtype", kText, 13, {"f32"}}, {"tensors"}};
    members(slot, "it", fields, {.unknown = 1, .missing = 13});
    const auto is_tensor = [&](const Json& tensor) {
      members(tensor, "a tensor", {{"name", kText, 13}, {"shape"}, {"init"}}, 13);
      return is_list_of(tensor["shape"], is_count) &&
             (tensor["init"] == 0 || (tensor["init"] == "body" && slot["op"] == "recurrence"));
    };
    if (!is_list_of(slot["tensors"], is_tensor)) refuse(13, "it needs tensors, of positive shapes, that start at 0");
  }

 private:
  void member(const Field& field, const Json& value) const {
    const Json* list = find_member(value, "per_layer");
    if (list == nullptr || field.key() == "weight_index") return check_type(field, value);
    if (applications_ == 0 || field.type >= kText) refuse(6, "'{}' cannot be given per layer here", field.key());
    if (value.size() != 1 || !list->is_array() || list->size() != applications_) {
      refuse(6, "'{}' needs a per_layer list of {} values, and nothing else", field.key(), applications_);
    }
    for (const Json& item : *list) check_type(field, item);
  }

  void check_type(const Field& field, const Json& value) const {
    const auto require = [&](bool holds, std::string_view wanted) {
      if (!holds) refuse(field.rule, "'{}' must be {}, not {}", field.key(), wanted, shown(value));
    };
    if (!field.choices.empty()) {
      require(value.is_string() && std::ranges::count(field.choices, value.get<std::string>()) > 0,
              joined(field.choices, " or "));
    }
    if (field.type == kCount) require(is_count(value), "a positive integer");
    if (field.type == kNatural) require(is_natural(value), "an integer from 0");
    if (field.type == kNumber || field.type == kPositive) {
      require(value.is_number() && std::isfinite(static_cast<float>(value.get<double>())), "a finite f32");
    }
    if (field.type == kPositive) require(is_positive(value), "positive");
    if (field.type == kFlag) require(value.is_boolean(), "true or false");
    if (field.type == kText) require(value.is_string(), "a string");
    if (field.type == kTensor) require(is_name(value), "a tensor's name");
  }

  static void check_arity(const OpSchema& op, const Json& node) {
    const Json &in = node["in"], &out = node["out"];
    if (!is_list_of(in, is_name) || in.size() < op.least_inputs || in.size() > op.most_inputs) {
      refuse(7, "it cannot read {}", shown(in));
    }
    const bool writes_list = op.name == "split" || op.name == "rope";
    if (writes_list ? !is_list_of(out, is_name) || (op.name == "rope" && out.size() != 2) : !is_name(out)) {
      refuse(7, "it cannot write {}", shown(out));
    }
  }

  static void check_structures(std::string_view op, const Json& node) {
    const Checker fixed;
    const Json* groups = find_member(node, "groups");
    if (op == "split") {
      if (!is_list_of(node["sizes"], is_count) || node["sizes"].size() != node["out"].size()) {
        refuse(10, "'sizes' needs a positive integer for each output");
      }
      if (groups != nullptr && !is_count(*groups)) refuse(10, "'groups' must be a positive integer");
    }
    if (op == "moe_ffn") {
      fixed.members(node["experts"], "'experts'", {{"gate", kTensor}, {"up", kTensor}, {"down", kTensor}});
      if (groups != nullptr) fixed.members(*groups, "'groups'", {{"n", kCount, 10}, {"top", kCount, 10}}, 10);
    }
    if (const Json* bias = find_member(node, "position_bias")) {
      fixed.members(*bias, "'position_bias'", {{"weight", kTensor, 39}, {"buckets"}}, 39);
      if (!is_list_of((*bias)["buckets"], is_natural)) refuse(39, "'buckets' must be a list of integers from 0");
    }
    if (const Json* relative = find_member(node, "relative_kv")) {
      fixed.members(*relative, "'relative_kv'",
                    {{"key", kTensor, 40}, {"value?", kTensor, 40}, {"max_distance", kNatural, 40}}, 40);
      if (find_member(node, "position_bias") != nullptr) refuse(40, "it has both 'relative_kv' and 'position_bias'");
    }
    if (const Json* factors = find_member(node, "freq_factors"); factors != nullptr && !is_name(*factors)) {
      if (!is_list_of(*factors, is_positive)) {
        fixed.members(*factors, "'freq_factors', if not a name or positive numbers,",
                      {{"short", kTensor, 41}, {"long", kTensor, 41}, {"original_ctx", kCount, 41}}, 41);
      }
    }
  }

  // How the attributes of one application bear on each other.
  static void check_values(std::string_view op, const Entry& node) {
    if (!node.flag("causal", true)) refuse(14, "'causal' must be true");
    if (op == "rope") {
      const int width = node.integer("head_dim"), rotated = node.integer("n_rot", width);
      if (rotated % 2 != 0 || rotated > width) refuse(10, "it cannot rotate {} columns of {}", rotated, width);
      const Json& factors = node["freq_factors"];
      if (factors.is_array() && factors.size() != rotated / 2) refuse(41, "it needs {} 'freq_factors'", rotated / 2);
    }
    if (op == "attention" && node.integer("heads") % node.integer("kv_heads") != 0) {
      refuse(10, "{} heads cannot share {} kv_heads", node.integer("heads"), node.integer("kv_heads"));
    }
    if (op == "conv1d_causal" && node.integer("kernel") < 2) refuse(10, "'kernel' must be at least 2");
    if (op == "moe_ffn") {
      const Entry groups(node["groups"], 0);
      const int experts = node.integer("n_experts"), count = groups.integer("n", 1), kept = groups.integer("top", 1);
      if (experts % count != 0 || kept > count || node.integer("top_k") > experts / count * kept) {
        refuse(10, "it cannot choose {} of {} experts, from {} of {} groups", node.integer("top_k"), experts, kept,
               count);
      }
    }
  }

  int applications_;
};

void check_header(const Json& document) {
  const Json* version = find_member(document, "ir_version");
  if (version != nullptr && *version != 0 && *version != 1) {
    refuse(2, "its ir_version is {}, and Ingot reads 0 and 1", shown(*version));
  }
  const Checker checker;
  checker.members(document, "the document",
                  {{"ir_version", kNatural, 2},
                   {"family_hint", kText},
                   {"model"},
                   {"tokenizer?"},
                   {"inputs?"},
                   {"outputs?"},
                   {"modes?"},
                   {"embed"},
                   {"block"},
                   {"head"}});
  checker.members(document["model"], "'model'",
                  {{"vocab", kCount, 3},
                   {"d", kCount, 3},
                   {"n_layers", kCount, 3},
                   {"ctx", kCount, 3},
                   {"dtype", kText, 1, {"f32"}}});
  if (const Json* tokenizer = find_member(document, "tokenizer")) {
    checker.members(*tokenizer, "'tokenizer'",
                    {{"type?", kText}, {"source?", kText}, {"bos?", kNatural}, {"specials?"}});
  }
  checker.members(document["embed"], "'embed'", {{"nodes"}});
  checker.members(document["block"], "'block'", {{"repeat", kCount, 3}, {"state"}, {"nodes"}, {"weight_index?"}});
  checker.members(document["head"], "'head'", {{"nodes"}});
  if (document["block"]["repeat"] != document["model"]["n_layers"]) refuse(3, "block.repeat is not model.n_layers");
  require_between("block.repeat", document["block"]["repeat"].get<int>(), 1, kMaxApplications);
}

}  // namespace

void check_structure(const Json& document) {
  check_header(document);
  const Checker in_block(document["block"]["repeat"].get<int>());
  for (const std::string section : {"embed", "block", "head"}) {
    const Json& nodes = document[section]["nodes"];
    if (!nodes.is_array()) refuse(1, "{}.nodes must be a list", section);
    for (size_t i = 0; i < nodes.size(); ++i) {
      within(place_of(section, i, nodes[i]), [&] { (section == "block" ? in_block : Checker()).node(nodes[i]); });
    }
  }
  const Json& slots = document["block"]["state"];
  if (!slots.is_array()) refuse(1, "block.state must be a list");
  for (size_t i = 0; i < slots.size(); ++i) within(formatted("slot {}", i), [&] { in_block.slot(slots[i]); });
  check_block(document);
}

}  // namespace ingot::keramos
