#include "graph/buffers.h"

#include <algorithm>
#include <cstdlib>

namespace ingot {
namespace {

// For each node, the values that nothing reads after it.
std::vector<std::vector<ValueId>> last_uses(const Graph& graph) {
  const int count = graph.nodes.size();
  std::vector<int> last_use(graph.values.size(), -1);
  last_use[graph.output] = last_use[graph.hidden.value_or(graph.output)] = count;
  for (int index = count - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    for (const ValueId output : node.outputs) last_use[output] = std::max(last_use[output], index);
    const int until = std::holds_alternative<SelectRows>(node.op) ? last_use[node.outputs[0]] : index;
    for (const ValueId input : node.inputs) last_use[input] = std::max(last_use[input], until);
  }
  std::vector<std::vector<ValueId>> ends(count + 1);
  for (ValueId value = 0; value < last_use.size(); ++value) {
    if (last_use[value] >= 0) ends[last_use[value]].push_back(value);
  }
  return ends;
}

// The idle buffer nearest in width, or a new one.
int take_buffer(const Value& value, std::vector<Value>& buffers, std::vector<int>& idle) {
  const auto misfit = [&](int buffer) {
    return std::pair(buffers[buffer].selected != value.selected, std::abs(buffers[buffer].width - value.width));
  };
  const auto best = std::ranges::min_element(idle, {}, misfit);
  if (best == idle.end() || misfit(*best).first) {
    buffers.push_back(value);
    return buffers.size() - 1;
  }
  const int buffer = *best;
  idle.erase(best);
  buffers[buffer].width = std::max(buffers[buffer].width, value.width);
  return buffer;
}

}  // namespace

BufferPlan plan_buffers(const Graph& graph) {
  const std::vector<std::vector<ValueId>> ends = last_uses(graph);
  BufferPlan plan{.buffer_of = std::vector<int>(graph.values.size(), -1)};
  std::vector<int> idle;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId output : graph.nodes[index].outputs) {
      plan.buffer_of[output] = take_buffer(graph.values[output], plan.buffers, idle);
    }
    for (const ValueId value : ends[index]) idle.push_back(plan.buffer_of[value]);
  }
  return plan;
}

}  // namespace ingot
