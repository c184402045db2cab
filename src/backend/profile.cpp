#include "backend/profile.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

void add_work(KernelTime& time, const Graph& graph, CacheType cache_type, const Step& step, Run::Kind kind,
              const Node& node) {
  int rows = 0;
  for (const Run& run : step.runs)
    rows += run.kind != kind ? 0 : graph.values[node.outputs[0]].selected ? run.outputs : run.count;
  const auto add_product = [&](WeightId id, double read, double used) {  // as shares of the weight
    const Tensor& weight = graph.weights[id];
    time.bytes += read * weight.bytes();
    time.operations += used * 2 * weight.rows() * weight.columns() * rows;
  };
  if (const auto* linear = std::get_if<Linear>(&node.op)) {
    for (const Linear::Segment& segment : linear->segments) add_product(segment.weight, 1, 1);
  }
  if (const auto* linear = std::get_if<HeadLinear>(&node.op)) add_product(linear->weight, 1, 1);
  if (const auto* experts = std::get_if<Experts>(&node.op)) {
    // The host never sees a route, so this is what even ones would read.
    const double used = graph.values[node.inputs[1]].width / 2.0 / graph.weights[experts->down.weight].shape[0];
    const double read = 1 - std::pow(1 - used, rows);
    for (const Linear::Segment& segment : experts->up) add_product(segment.weight, read, used);
    add_product(experts->down.weight, read, used);
  }
  if (const auto* attention = std::get_if<Attention>(&node.op)) {
    const CacheSlot& slot = graph.caches[attention->cache];
    const auto seen = [&](int end, int rows) { return slot.window == 0 ? end : std::min(end, slot.window + rows - 1); };
    for (const Run& run : step.runs) {
      if (run.kind != kind) continue;
      time.bytes += seen(run.start + run.count, run.count) * 1.0 * slot.heads * head_bytes(slot, cache_type);
      for (int row = 1; row <= run.count; ++row) {
        time.operations += 2.0 * seen(run.start + row, 1) * attention->heads * (slot.key_width + slot.value_width);
      }
    }
  }
}

}  // namespace

void add_to_profile(std::vector<KernelTime>& profile, const Graph& graph, CacheType cache_type, const Step& step,
                    Run::Kind kind, std::span<const TimedLaunch> launches) {
  for (size_t i = 0; i < launches.size(); ++i) {
    const Node* node = launches[i].node;
    const std::string name = node == nullptr ? "draw" : describe(graph, *node);
    auto time = std::ranges::find(profile, name, &KernelTime::name);
    if (time == profile.end()) time = profile.insert(time, {.name = name});
    time->seconds += launches[i].seconds;
    if (i + 1 < launches.size() && launches[i + 1].node == node) continue;
    ++time->calls;
    if (node != nullptr) add_work(*time, graph, cache_type, step, kind, *node);
  }
}

}  // namespace ingot
