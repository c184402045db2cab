// Runs a document's sections in order: keeps the named values and lists, and carries out depth_route.
#include "model/keramos/lowering.h"

#include <algorithm>

namespace ingot::keramos {
namespace {

struct NamedValue {
  std::vector<ValueId> items;
  bool is_list = false;
};

using Values = std::map<std::string, NamedValue>;

class Lowering {
 public:
  Lowering(const Json& document, const Checkpoint& checkpoint) : model_{document, checkpoint} {
    lowerers_.merge(attention_lowerers());
    lowerers_.merge(recurrent_lowerers());
  }

  Blueprint run() && {
    const Json &document = model_.document, &block = document["block"];
    run_section("embed", std::nullopt);
    const Values embedded = values_;
    const bool is_routed = !block["nodes"].empty() && block["nodes"][0]["op"] == "depth_route";
    within("the end of the embed section", [&] { read("x"); });
    int context = document["model"]["ctx"].get<int>();
    for (int application = 0; application < block["repeat"]; ++application) {
      is_routed ? run_routed(application) : run_section("block", application);
      for (const Json& slot : block["state"])
        context = std::min(context, Entry(slot, application).integer("max_len", context));
    }
    values_.insert(embedded.begin(), embedded.end());
    run_section("head", std::nullopt);

    const auto writes_logits = [](const Json& node) {
      return std::ranges::count(Entry(node, 0).names("out"), "logits") > 0;
    };
    if (std::ranges::none_of(document["head"]["nodes"], writes_logits)) refuse(36, "the head writes no 'logits'");
    const ValueId logits = read_one("logits");
    if (document["model"]["vocab"] != model_.graph.width(logits)) {
      refuse(36, "'logits' is {} wide, which is not model.vocab", model_.graph.width(logits));
    }
    Blueprint& blueprint = model_.blueprint;
    blueprint.family = "keramos";
    blueprint.graph = std::move(model_.graph).finish(logits);
    blueprint.max_context = context;
    blueprint.exact_cache = true;
    return std::move(blueprint);
  }

 private:
  // The route's choice, which holds for the rest of the pass, and the stream as the present step found it.
  struct Depths {
    ValueId last_step = 0, gate = 0, entering = 0;
  };

  const NamedValue& read(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) refuse(36, "nothing has written {} that can be read here", shown(name));
    return found->second;
  }

  ValueId read_one(const std::string& name) const {
    if (read(name).is_list) refuse(37, "{} is a list, where a tensor is needed", shown(name));
    return read(name).items[0];
  }

  void run_section(const std::string& section, std::optional<int> application, size_t first = 0) {
    const Json& nodes = model_.document[section]["nodes"];
    for (size_t i = first; i < nodes.size(); ++i) {
      const std::string place = place_of(section, i, nodes[i]);
      within(application ? formatted("{}, application {}", place, *application) : place,
             [&] { run_node(Site(model_, nodes[i], application)); });
    }
  }

  void run_node(Site site) {
    constexpr size_t kLongestList = 4096;
    if (!site.flag("apply", true)) return;
    const std::string op = site.text("op");
    const std::vector<std::string> inputs = site.names("in"), outputs = site.names("out");
    for (const std::string& name : inputs) {
      if (name == "tokens" || name == "pos") continue;
      if (site.inputs.empty() && (op == "append" || op == "depth_attend")) {
        if (!read(name).is_list) refuse(37, "{} is a tensor, where a list is needed", shown(name));
        site.inputs = read(name).items;
      } else {
        site.inputs.push_back(read_one(name));
      }
    }
    if (site.inputs.size() > kLongestList) fail("a list may hold at most {} values", kLongestList);
    if (op == "list" || op == "append") {
      values_[outputs[0]] = {site.inputs, true};
      return;
    }
    const std::vector<ValueId> results = lowerers_.at(op)(site);
    for (size_t i = 0; i < results.size(); ++i) values_[outputs[i]] = {{results[i]}};
  }

  // Every row takes every step, and one that is not active keeps its old stream and hides its keys.
  void run_routed(int application) {
    const Json &block = model_.document["block"], &json = block["nodes"][0];
    const Site site(model_, json, application);
    const auto step_at = [&](int at) { return at < 0 || at >= block["repeat"] ? -1 : Entry(json, at).integer("step"); };
    const int step = step_at(application);
    within(place_of("block", 0, json), [&] {
      if (step < 0 || step == step_at(application - 1)) return;
      if (step == 0) route(site);
      depths_.entering = read_one("x");
      if (step > 0) model_.active = site.compute(formatted("where(x - {} + 0.5, 1, 0)", step), {depths_.last_step});
    });
    values_ = {{"x", read("x")}};
    run_section("block", application, 1);
    ValueId x = read_one("x");
    if (step >= 0 && step != step_at(application + 1)) {
      if (site.graph.width(x) != site.graph.width(depths_.entering)) refuse(37, "a step changes the width of 'x'");
      if (site.is("gate", "score")) x = site.compute("a + b * (x - a)", {x, depths_.entering, depths_.gate});
      if (model_.active) x = site.compute("where(b, x, a)", {x, depths_.entering, *model_.active});
      model_.active.reset();
    }
    values_ = {{"x", {{x}}}};
  }

  void route(const Site& site) {
    const Shape shape = {site.integer("n_rec"), model_.document["model"]["d"].get<int>()};
    const Linear router{{{site.exact_matrix(site.tensor(site["weight"], shape, 26), shape)}}};
    const ValueId logits = site.add(router, {read_one(site.names("in")[0])});
    const ValueId choice = site.add(Route{.count = 1, .normalized = false}, {logits});
    depths_ = {.last_step = site.column(choice, 0), .gate = site.column(choice, 1)};
  }

  Model model_;
  Lowerers lowerers_ = row_lowerers();
  Values values_;
  Depths depths_;
};

}  // namespace

Blueprint lower(const Json& document, const Checkpoint& checkpoint) { return Lowering(document, checkpoint).run(); }

}  // namespace ingot::keramos
