#include "graph/split.h"

#include <algorithm>
#include <numeric>

#include "graph/fusion.h"

namespace ingot {
namespace {

// The nodes from the first to the last that use something.
struct Lifetime {
  int first = -1, last = -1;

  void add(int node) {
    if (first < 0) first = node;
    last = node;
  }
  bool crosses(int cut) const { return first < cut && cut <= last; }
};

struct Lifetimes {
  explicit Lifetimes(const Graph& graph)
      : values(graph.values.size()), caches(graph.caches.size()), states(graph.states.size()) {
    for (int index = 0; const Node& node : graph.nodes) {
      for (const ValueId value : node.inputs) values[value].add(index);
      for (const ValueId value : node.outputs) values[value].add(index);
      std::visit(
          [&](const auto& op) {
            if constexpr (requires { op.cache; }) {
              caches[op.cache].add(index);
              caches[graph.caches[op.cache].recent_tier.value_or(op.cache)].add(index);
            }
            if constexpr (requires { op.state; }) states[op.state].add(index);
          },
          node.op);
      ++index;
    }
  }

  std::vector<Lifetime> values, caches, states;
};

std::vector<int> crossing(const std::vector<Lifetime>& lifetimes, int cut) {
  std::vector<int> ids;
  for (int id = 0; id < lifetimes.size(); ++id) {
    if (lifetimes[id].crosses(cut)) ids.push_back(id);
  }
  return ids;
}

Gather columns_from(int first, int count) {
  Gather gather{std::vector<int32_t>(count)};
  std::iota(gather.columns.begin(), gather.columns.end(), first);
  return gather;
}

}  // namespace

std::vector<int> cut_points(const Graph& graph) {
  const Lifetimes lifetimes(graph);
  std::vector<int> cuts;
  for (int cut = 1; cut < graph.nodes.size(); ++cut) {
    const Node& last = graph.nodes[cut - 1];
    if (graph.values[last.outputs[0]].selected || graph.returns(last.outputs[0])) break;
    // Only the first part sees tokens.
    if (const auto* embed = std::get_if<Embed>(&graph.nodes[cut].op); embed && embed->index == Embed::Index::kToken)
      cuts.clear();
    const auto count = [&](int at) { return crossing(lifetimes.values, at).size(); };
    if (count(cut) > 0 && count(cut) < std::min(count(cut - 1), count(cut + 1)) &&
        crossing(lifetimes.caches, cut).empty() && !std::holds_alternative<Embed>(graph.nodes[cut].op)) {
      cuts.push_back(cut);
    }
  }
  return cuts;
}

GraphParts split_graph(const Graph& graph, int cut) {
  const Lifetimes lifetimes(graph);
  const std::vector<ValueId> passed = crossing(lifetimes.values, cut);
  GraphParts parts{graph, graph};
  const auto other_part = [&](const Lifetime& lifetime) -> Graph& {
    return lifetime.first < cut ? parts.second : parts.first;
  };
  for (size_t id = 0; id < graph.caches.size(); ++id) other_part(lifetimes.caches[id]).caches[id].heads = 0;
  for (size_t id = 0; id < graph.states.size(); ++id) other_part(lifetimes.states[id]).states[id] = 0;

  const ValueId joined = graph.values.size();
  const WeightId unread_table = graph.weights.size();
  std::vector<Node> entry = {{Embed{.table = unread_table}, {}, {joined}}};
  int width = 0;
  for (const ValueId value : passed) {
    entry.push_back({columns_from(width, graph.values[value].width), {joined}, {value}});
    width += graph.values[value].width;
  }

  parts.first.nodes.resize(cut);
  parts.first.values.push_back({width});
  parts.first.nodes.push_back({columns_from(0, width), passed, {joined}});
  parts.first.output = joined;
  parts.first.hidden.reset();
  select_output_rows(parts.first);

  parts.second.values.push_back({width});
  parts.second.weights.push_back(tensor_from_floats("passed values", {1, width}, std::vector<float>(width)));
  entry.insert(entry.end(), graph.nodes.begin() + cut, graph.nodes.end());
  parts.second.nodes = std::move(entry);
  return parts;
}

}  // namespace ingot
