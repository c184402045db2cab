#include "graph/builder.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/overloaded.h"
#include "graph/fusion.h"
#include "graph/validation.h"

namespace ingot {
namespace {

void require_usable(const Tensor& tensor) {
  if (tensor.type == nullptr)
    fail("tensor {} has type {}, which Ingot does not support", tensor.name, tensor.type_name);
  if (tensor.rows() == 0 || tensor.columns() == 0) fail("tensor {} is empty", tensor.name);
}

void add_state(Graph& graph, Op& op, int64_t width) {
  const auto add = [&](int64_t size) {
    graph.states.push_back(size);
    return static_cast<StateId>(graph.states.size() - 1);
  };
  std::visit(Overloaded{
                 [&](Convolution& convolution) { convolution.state = add(width * (convolution.taps - 1)); },
                 [&](DeltaRule& rule) { rule.state = add(width * rule.key_width); },
                 [&](SelectiveScan& scan) { scan.state = add(width * scan.state_width); },
                 [&](Recurrence& written) { written.state = add(written.floats_in(Recurrence::Array::Home::kState)); },
                 [](auto&) {},
             },
             op);
}

// Whether the last columns of `keys` are a copy of `values`. Until the graph is finished, node i makes value i.
bool ends_with(const Graph& graph, ValueId keys, ValueId values) {
  const int width = graph.values[keys].width, tail = graph.values[values].width;
  const Node& node = graph.nodes[keys];
  if (const auto* rope = std::get_if<Rope>(&node.op)) {
    const bool spares_tail =
        rope->rotation.head_width == width && 2 * std::ssize(rope->rotation.frequencies) <= width - tail;
    return spares_tail && ends_with(graph, node.inputs[0], values);
  }
  const auto* gather = std::get_if<Gather>(&node.op);
  if (gather == nullptr || node.inputs.back() != values || tail > width) return false;
  int all = 0;
  for (const ValueId input : node.inputs) all += graph.values[input].width;
  return std::ranges::equal(std::span(gather->columns).last(tail), std::views::iota(all - tail, all));
}

void drop_unneeded_nodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  std::vector<bool> cache_is_read(graph.caches.size());
  needed[graph.output] = needed[graph.hidden.value_or(graph.output)] = true;
  for (Node& node : std::views::reverse(graph.nodes)) {
    const auto* attention = std::get_if<Attention>(&node.op);
    if (attention != nullptr && cache_is_read[attention->cache]) needed[node.outputs[0]] = true;
    if (!needed[node.outputs[0]]) continue;
    if (attention != nullptr) cache_is_read[attention->cache] = true;
    for (const ValueId input : node.inputs) needed[input] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return !needed[node.outputs[0]]; });
}

// The head's rounding errors reach the logits undiluted.
void mark_precise_linears(Graph& graph) {
  std::vector<bool> makes_output(graph.values.size());
  makes_output[graph.output] = true;
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (!makes_output[node.outputs[0]]) continue;
    if (auto* linear = std::get_if<Linear>(&node.op)) linear->precise = true;
    if (!std::holds_alternative<Compute>(node.op)) continue;
    for (const ValueId input : node.inputs) makes_output[input] = true;
  }
}

}  // namespace

WeightId GraphBuilder::matrix(const Tensor& tensor) {
  require_usable(tensor);
  const auto [entry, is_new] = weight_ids_.try_emplace("matrix " + tensor.name, graph_.weights.size());
  if (is_new) graph_.weights.push_back(tensor);
  return entry->second;
}

WeightId GraphBuilder::vector(const Tensor& tensor) {
  require_usable(tensor);
  const int64_t length = tensor.rows() * tensor.columns();
  if (length > kMaxWidth) fail("tensor {} has shape [{}]: too large for a vector", tensor.name, joined(tensor.shape));
  const auto [entry, is_new] = weight_ids_.try_emplace("vector " + tensor.name, graph_.weights.size());
  if (is_new) graph_.weights.push_back(tensor_from_floats(tensor.name, {length}, tensor.floats()));
  return entry->second;
}

SlotId GraphBuilder::cache(CacheSlot slot) {
  if (slot.heads <= 0 || slot.key_width <= 0 || slot.value_width <= 0 || slot.window < 0) {
    fail("a cache cannot have {} heads of {} and {}, and a window of {}", slot.heads, slot.key_width, slot.value_width,
         slot.window);
  }
  std::vector<int>& windows = graph_.page_table_windows;
  slot.page_table = std::ranges::find(windows, slot.window) - windows.begin();
  if (slot.page_table == windows.size()) windows.push_back(slot.window);
  graph_.caches.push_back(slot);
  return graph_.caches.size() - 1;
}

ValueId GraphBuilder::add(Op op, std::vector<ValueId> inputs) {
  const ValueId output = graph_.values.size();
  Node node{.op = std::move(op), .inputs = std::move(inputs), .outputs = {output}};
  graph_.values.push_back({.width = checked_width(graph_, node)});
  add_state(graph_, node.op, graph_.values.back().width);
  if (const auto* attention = std::get_if<Attention>(&node.op); attention != nullptr && node.inputs.size() > 1) {
    CacheSlot& slot = graph_.caches[attention->cache];
    slot.values_in_keys = slot.heads == 1 && ends_with(graph_, node.inputs[1], node.inputs[2]);
  }
  graph_.nodes.push_back(std::move(node));
  return output;
}

Graph GraphBuilder::finish(ValueId output, std::optional<ValueId> hidden) && {
  graph_.hidden = hidden;
  graph_.output = output;
  drop_unneeded_nodes(graph_);
  mark_precise_linears(graph_);
  select_output_rows(graph_);
  return std::move(graph_);
}

}  // namespace ingot
