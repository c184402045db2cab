#include "backend/reference/reference_backend.h"

#include "backend/host_backend.h"
#include "backend/reference/attention.h"
#include "backend/reference/experts.h"
#include "backend/reference/general_attention.h"
#include "backend/reference/recurrences.h"
#include "backend/reference/row_ops.h"
#include "base/overloaded.h"
#include "graph/buffers.h"

namespace ingot::reference {
namespace {

class ReferenceBackend final : public HostBackend {
 public:
  ReferenceBackend(Graph graph, const BackendOptions& options)
      : HostBackend(graph.output_width()),
        graph_(std::move(graph)),
        plan_(plan_buffers(graph_)),
        buffers_(plan_.buffers.size()),
        traits_{.description = probe()} {
    for (const CacheSlot& slot : graph_.caches) caches_.emplace_back(slot, options.cache_type);
    for (const int64_t size : graph_.states) states_.emplace_back(size);
  }

  const Traits& traits() const override { return traits_; }

  void copy_states(int from_sequence, int to_sequence) override {
    for (States& states : states_) states.copy(from_sequence, to_sequence);
  }

 private:
  std::span<const float> run(const Step& step) override {
    const int selected_rows = output_rows(step).size();
    for (const Node& node : graph_.nodes) {
      const Value& output = graph_.values[node.outputs[0]];
      Call call{.graph = graph_, .step = step, .output = buffer(node.outputs[0])};
      call.output = Matrix(output.selected ? selected_rows : step.rows.size(), output.width);
      for (const ValueId input : node.inputs) call.inputs.push_back(&buffer(input));
      std::visit(Overloaded{
                     [&](const Attention& op) { apply(op, call, caches_); },
                     [&](const GeneralAttention& op) { apply(op, call, caches_[op.cache]); },
                     [&](const Recurrent auto& op) { apply(op, call, states_[op.state]); },
                     [&](const auto& op) { apply(op, call); },
                 },
                 node.op);
    }
    return buffer(graph_.output).values();
  }

  std::vector<float> hidden(const Step& /*step*/) override {
    const std::span<const float> values = graph_.hidden ? buffer(*graph_.hidden).values() : std::span<const float>();
    return {values.begin(), values.end()};
  }

  Matrix& buffer(ValueId value) { return buffers_[plan_.buffer_of[value]]; }

  Graph graph_;
  BufferPlan plan_;
  std::vector<Matrix> buffers_;
  std::vector<Cache> caches_;
  std::vector<States> states_;
  Traits traits_;
};

}  // namespace

std::string probe() { return "plain f32 loops on one thread, to check the others against"; }

Footprint footprint(const Graph& graph, const BackendOptions& /*options*/) {
  Footprint footprint{.step_rows = 128};
  for (const Tensor& weight : graph.weights) footprint.weights += weight.bytes();
  return footprint;
}

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options) {
  return std::make_unique<ReferenceBackend>(std::move(graph), options);
}

}  // namespace ingot::reference
