#include "graph/graph.h"

#include <array>

#include "base/format.h"
#include "base/overloaded.h"

namespace ingot {
namespace {

std::string describe_epilogue(const std::optional<Expression>& epilogue) {
  return epilogue ? ", " + describe(*epilogue) : "";
}

std::string describe_linear(const Graph& graph, const Linear& linear, int input_width) {
  std::vector<std::string> segments;
  segments.reserve(linear.segments.size());
  for (const Linear::Segment& segment : linear.segments) {
    const Tensor& weight = graph.weights[segment.weight];
    segments.push_back(formatted("{} {}", weight.rows(), weight.type->name));
  }
  return formatted("{}linear {} > {}{}", linear.norm ? "norm, " : "", input_width, joined(segments, " | "),
                   describe_epilogue(linear.epilogue));
}

std::string describe_experts(const Graph& graph, const Experts& experts) {
  const Tensor &up = graph.weights[experts.up[0].weight], &down = graph.weights[experts.down.weight];
  return formatted("experts {} x {} > {} {} > {} {}{}", up.shape[0], up.columns(), up.shape[1], up.type->name,
                   down.shape[1], down.type->name, describe_epilogue(experts.epilogue));
}

std::string describe_attention(const Attention& attention, const CacheSlot& cache) {
  return formatted("{}{}attention {} / {} x {}{}", attention.query.norm ? "norm, " : "",
                   attention.query.rotation ? "rope, " : "", attention.heads, cache.heads, cache.key_width,
                   cache.window > 0 ? formatted(", window {}", cache.window) : "");
}

}  // namespace

std::vector<WeightId> matrices_of(const Op& op) {
  std::vector<WeightId> ids;
  const auto add = [&](std::span<const Linear::Segment> segments) {
    for (const Linear::Segment& segment : segments) ids.push_back(segment.weight);
  };
  if (const auto* linear = std::get_if<Linear>(&op)) add(linear->segments);
  if (const auto* linear = std::get_if<HeadLinear>(&op)) ids.push_back(linear->weight);
  if (const auto* experts = std::get_if<Experts>(&op)) {
    add(experts->up);
    ids.push_back(experts->down.weight);
  }
  return ids;
}

std::string_view op_name(const Op& op) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"embed", "compute", "norm", "linear", "rope", "attention", "select_rows", "gather", "head_linear", "route",
       "experts", "choose_adapters", "convolution", "delta_rule", "selective_scan", "recurrence", "general_attention"});
  static_assert(kNames.size() == std::variant_size_v<Op>);
  return kNames[op.index()];
}

std::string describe(const Graph& graph, const Node& node) {
  const std::string plain = formatted("{} {}", op_name(node.op), graph.values[node.outputs[0]].width);
  return std::visit(
      Overloaded{
          [&](const Compute& op) { return plain + ", " + describe(op.expression); },
          [&](const Norm& op) { return plain + describe_epilogue(op.epilogue); },
          [&](const Linear& op) { return describe_linear(graph, op, graph.values[node.inputs[0]].width); },
          [&](const Attention& op) { return describe_attention(op, graph.caches[op.cache]); },
          [&](const Convolution& op) { return plain + describe_epilogue(op.epilogue); },
          [&](const Experts& op) { return describe_experts(graph, op); },
          [&](const auto&) { return std::string(plain); },
      },
      node.op);
}

}  // namespace ingot
