// The rules that relate a document's nodes to one another and to their slots.
#include <algorithm>
#include <map>
#include <set>

#include "model/keramos/document.h"
#include "model/keramos/schema.h"

namespace ingot::keramos {
namespace {

class BlockRules {
 public:
  explicit BlockRules(const Json& document) : document_(document) {}

  void check() {
    check_weight_index();
    for (const Json& slot : block_["state"]) {
      if (!slots_.emplace(slot["name"], &slot).second) refuse(11, "slot {} is declared twice", shown(slot["name"]));
    }
    for (const std::string section : {"embed", "block", "head"}) {
      const Json& nodes = document_[section]["nodes"];
      for (size_t i = 0; i < nodes.size(); ++i) {
        within(place_of(section, i, nodes[i]), [&] { check_node(section, i, nodes[i]); });
      }
    }
    for (const auto& [name, slot] : slots_) {
      if (!read_slots_.contains(name)) refuse(11, "no node reads slot {}", shown(name));
    }
  }

 private:
  void check_weight_index() const {
    const Json* index = find_member(block_, "weight_index");
    if (index == nullptr) return;
    const Json* list = find_member(*index, "per_layer");
    const auto is_layer = [](const Json& value) { return is_integer(value, 0); };
    if (list == nullptr || index->size() != 1 || !list->is_array() || list->size() != applications_ ||
        !std::all_of(list->begin(), list->end(), is_layer)) {
      refuse(18, "weight_index needs a per_layer list of {} integers from 0", applications_);
    }
    const auto layers = list->get<std::set<int>>();
    if (*layers.rbegin() >= layers.size()) refuse(18, "weight_index leaves a stored layer unused");
  }

  void check_node(std::string_view section, size_t index, const Json& json) {
    const Entry node(json, 0);
    const std::string op = node.text("op");
    check_graph_inputs(section, op, node);
    if (node.has("tensor_index") && (section != "block" || find_member(block_, "weight_index") == nullptr)) {
      refuse(19, "'tensor_index' needs a block with a weight_index");
    }
    if (node.has("state_weight") && (section != "embed" || std::exchange(has_state_tokens_, true) ||
                                     node.text("state_weight").find("{i}") != std::string::npos)) {
      refuse(17, "only one node, in the embed section, can have a 'state_weight', and its name is fixed");
    }
    if (op == "depth_route") check_route(index, json);
    if (section == "block" && route_ != nullptr && node.has("apply")) refuse(43, "depth_route excludes 'apply'");
    if (node.has("state")) check_slot(op, json);
  }

  void check_graph_inputs(std::string_view section, std::string_view op, const Entry& node) const {
    const std::vector<std::string> inputs = node.names("in");
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_position = (op == "rope" && i == 2) || (op == "pos_embedding" && i == 1);
      if ((inputs[i] == "tokens") != (op == "embedding") || (inputs[i] == "pos") != is_position) {
        refuse("17a", "its input {} cannot be {}", i, shown(inputs[i]));
      }
      if (route_ != nullptr &&
          (inputs[i] == Entry(*route_, 0).text("out") || (inputs[i] == "tokens" && section == "block"))) {
        refuse("17a", "after depth_route it cannot read {}", shown(inputs[i]));
      }
    }
    for (const std::string& name : node.names("out")) {
      if (name == "tokens" || name == "pos") refuse("17a", "it cannot write '{}'", name);
    }
  }

  void check_route(size_t index, const Json& json) {
    const Entry node(json, 0);
    if (index != 0) refuse(20, "it must be the block's first node");
    if (node.text("weight").find('{') != std::string::npos) refuse(20, "its router's name must be written out");
    check_steps(json);
    route_ = &json;
    const auto is_cache = [](const auto& slot) { return (*slot.second)["kind"] == "kv"; };
    const auto keeps_all = [&](const auto& slot) { return is_cache(slot) && !Entry(*slot.second, 0).has("kv_rows"); };
    if (std::ranges::none_of(slots_, is_cache) || std::ranges::any_of(slots_, keeps_all)) {
      refuse(21, "it needs a kv slot, and each must have kv_rows \"active\"");
    }
    for (const std::string section : {"embed", "block", "head"}) {
      for (const Json& other : document_[section]["nodes"]) {
        if (other["op"] == "list" || other["op"] == "append" || other["op"] == "depth_attend") {
          refuse(23, "it cannot be combined with {}", shown(other["op"]));
        }
      }
    }
  }

  static void check_steps(const Json& node) {
    const Json* list = find_member(node["step"], "per_layer");
    std::vector<double> steps = list != nullptr ? list->get<std::vector<double>>() : std::vector<double>();
    while (!steps.empty() && steps.back() == -1) steps.pop_back();
    steps.erase(steps.begin(), std::ranges::find_if(steps, [](double step) { return step != -1; }));
    const int count = node["n_rec"].is_number() ? node["n_rec"].get<int>() : 0;
    bool regular = count > 0 && !steps.empty() && steps.size() % count == 0;
    for (size_t i = 0; regular && i < steps.size(); ++i) {
      const size_t expected = i / (steps.size() / count);
      regular = steps[i] == expected;
    }
    if (!regular) refuse(20, "'step' must list n_rec equal steps, in order, with -1 only before and after them");
  }

  void check_slot(const std::string& op, const Json& json) {
    const auto found = slots_.find(json["state"].get<std::string>());
    const bool is_cache = find_op_schema(op)->slot == OpSchema::Slot::kCache;
    if (found == slots_.end() || (*found->second)["kind"] != (is_cache ? "kv" : "recurrent")) {
      refuse(11, "there is no {} slot {}", is_cache ? "kv" : "recurrent", shown(json["state"]));
    }
    const Json& slot = *found->second;
    if (!read_slots_.insert(found->first).second) {
      if (is_cache || op == "recurrence") refuse(is_cache ? "17a" : "33", "another node reads its slot");
      fail("another node reads its slot, and Ingot gives each node a state of its own");
    }
    if (!is_cache && slot["op"] != op) refuse(op == "recurrence" ? 33 : 13, "its slot is for {}", shown(slot["op"]));
    for (int application = 0; is_cache && application < applications_; ++application) {
      check_cache(Entry(json, application), Entry(slot, application));
    }
  }

  void check_cache(const Entry& node, const Entry& slot) const {
    const bool by_turns = node.is("mask", "turn_state"), is_latent = node.has("kv_rank");
    const auto slides = [](const Entry& entry) { return entry.integer("window") > 0 || entry.integer("sinks") > 0; };
    if (by_turns && route_ != nullptr) refuse(23, "mask turn_state cannot be combined with depth_route");
    if (by_turns && (slides(node) || slides(slot) || !has_state_tokens_)) {
      refuse(15, "mask turn_state needs an embedding with a 'state_weight', and no window or sinks");
    }
    if (slot.has("evict") && !by_turns) refuse(16, "its slot evicts by turns, so its mask must be turn_state");
    const int64_t width =
        is_latent ? int64_t{node.integer("kv_rank")} + node.integer("qk_rope") : node.integer("head_dim");
    for (const auto& [key, value] : {std::pair<const char*, int64_t>{"head_dim", width},
                                     {"kv_heads", node.integer("kv_heads", 1)},
                                     {"window", node.integer("window")},
                                     {"sinks", node.integer("sinks")}}) {
      if (slot.integer(key) != value)
        refuse(12, "it needs '{}' = {}, but its slot has {}", key, value, slot.integer(key));
    }
  }

  const Json& document_;
  const Json& block_ = document_["block"];
  int applications_ = block_["repeat"].get<int>();
  std::map<std::string, const Json*> slots_;
  std::set<std::string> read_slots_;
  const Json* route_ = nullptr;
  bool has_state_tokens_ = false;
};

}  // namespace

void check_block(const Json& document) { BlockRules(document).check(); }

}  // namespace ingot::keramos
