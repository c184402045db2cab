#include "backend/cpu/cpu_backend.h"

#include <algorithm>

#include "backend/cpu/operation.h"
#include "backend/cpu/paged_cache.h"
#include "backend/cpu/rotations.h"
#include "backend/cpu/states.h"
#include "backend/cpu/weights.h"
#include "backend/host_backend.h"
#include "base/format.h"
#include "base/processors.h"
#include "base/stopwatch.h"
#include "graph/buffers.h"
#include "graph/fusion.h"

namespace ingot::cpu {
namespace {

// Enough that reading and unpacking the weights costs little; more would only need more scratch. An expert sees only a
// share of the rows.
int efficient_rows(const Graph& graph) {
  const auto is_experts = [](const Node& node) { return std::holds_alternative<Experts>(node.op); };
  return std::ranges::any_of(graph.nodes, is_experts) ? 1024 : 256;
}

// Rows that are a power of two apart would all fall in the same few sets of the cache.
int padded_width(int width) { return round_up(width, kPadding) | kPadding; }

std::string describe_processor(int threads, Target target) {
  return formatted("{}, {} thread{}, {}", processor_name(), threads, threads == 1 ? "" : "s", target.name);
}

std::unique_ptr<Operation> load(const Resources& resources) {
  return std::visit([&](const auto& op) { return make_operation(op, resources); }, resources.node.op);
}

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(Graph graph, const BackendOptions& options)
      : HostBackend(graph.output_width()),
        graph_(std::move(graph)),
        machine_(options.threads),
        weights_(graph_, machine_, options.weight_limit),
        cache_(graph_, options.cache_type, machine_) {
    for (const Node& node : graph_.nodes)
      operations_.push_back(load({graph_, node, machine_, weights_, rotations_, cache_, states_}));
    weights_.pack_matrices(options.on_progress);
    traits_ = {.description = describe_processor(machine_.pool.size(), machine_.target),
               .block_format = formatted("cpu {}", machine_.target.name)};
  }

  const Traits& traits() const override { return traits_; }

  void copy_states(int from_sequence, int to_sequence) override { states_.copy(from_sequence, to_sequence); }

  int64_t block_bytes(int table) const override {
    return table == CacheBlock::kStates ? states_.bytes() : cache_.page_bytes(table);
  }

  void export_block(CacheBlock block, std::span<std::byte> out) override {
    std::copy_n(address_of(block), out.size(), out.begin());
  }

  void import_block(CacheBlock block, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, address_of(block));
  }

  void start_profile() override { profile_.assign(graph_.nodes.size(), {}); }

  std::vector<KernelTime> take_profile() override {
    std::vector<KernelTime> kernels;
    for (size_t index = 0; index < profile_.size(); ++index) {
      const KernelTime& time = profile_[index];
      if (time.calls == 0) continue;
      const std::string name = describe(graph_, graph_.nodes[index]);
      auto total = std::ranges::find(kernels, name, &KernelTime::name);
      if (total == kernels.end()) total = kernels.insert(total, {.name = name});
      total->calls += time.calls;
      total->seconds += time.seconds;
      total->bytes += time.bytes;
      total->operations += time.operations;
    }
    profile_.clear();
    return kernels;
  }

 private:
  std::span<const float> run(const Step& step) override {
    const size_t selected_rows = output_rows(step).size();
    const auto rows_of = [&](const Value& value) { return value.selected ? selected_rows : step.rows.size(); };
    for (size_t index = 0; index < buffers_.size(); ++index) {
      buffers_[index].reserve(rows_of(plan_.buffers[index]) * padded_width(plan_.buffers[index].width));
    }
    cache_.begin_step(step);
    states_.begin_step(step);
    rotations_.begin_step(step);

    std::vector<Rows> inputs, outputs;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const int rows = rows_of(graph_.values[node.outputs[0]]);
      if (rows == 0) continue;
      locate(node.inputs, inputs);
      locate(node.outputs, outputs);
      run_node(index, {step, rows, inputs, outputs});
    }
    return {buffers_[plan_.buffer_of[graph_.output]].data(), selected_rows * graph_.output_width()};
  }

  std::vector<float> hidden(const Step& step) override {
    if (!graph_.hidden) return {};
    std::vector<Rows> rows;
    locate({&*graph_.hidden, 1}, rows);
    std::vector<float> values(step.rows.size() * rows[0].width);
    for (int row = 0; row < step.rows.size(); ++row)
      std::copy_n(rows[0][row], rows[0].width, &values[int64_t{row} * rows[0].width]);
    return values;
  }

  std::byte* address_of(CacheBlock block) {
    return block.table == CacheBlock::kStates ? reinterpret_cast<std::byte*>(states_.reserve(block.index))
                                              : cache_.page(block.table, block.index);
  }

  void locate(std::span<const ValueId> values, std::vector<Rows>& rows) const {
    rows.clear();
    for (const ValueId value : values) {
      const int width = graph_.values[value].width;
      rows.push_back(
          {buffers_[plan_.buffer_of[value]].data(), width, value == graph_.output ? width : padded_width(width)});
    }
  }

  void run_node(size_t index, const Call& call) {
    Operation& operation = *operations_[index];
    if (profile_.empty()) return operation.run(call);
    const Stopwatch stopwatch;
    operation.run(call);
    KernelTime& time = profile_[index];
    time.seconds += stopwatch.seconds();
    const Cost cost = operation.cost(call);
    ++time.calls;
    time.bytes += cost.bytes;
    time.operations += cost.operations;
  }

  const Graph graph_;
  const BufferPlan plan_ = plan_buffers(graph_);
  Machine machine_;
  Weights weights_;
  Rotations rotations_{machine_};
  PagedCache cache_;
  States states_;
  std::vector<Buffer<float>> buffers_{plan_.buffers.size()};
  std::vector<std::unique_ptr<Operation>> operations_;  // by node
  std::vector<KernelTime> profile_;                     // likewise, while profiling
  Traits traits_;
};

}  // namespace

std::string probe() { return describe_processor(usable_cores(), chosen_target()); }

Footprint footprint(const Graph& unfused, const BackendOptions& options) {
  constexpr int kSelectedRows = 8;
  constexpr int64_t kThreadBytes = 1 << 20;
  Graph graph = unfused;
  fuse(graph);
  Machine machine(1);
  Footprint footprint{.step_rows = efficient_rows(graph), .weights = packed_bytes(graph, machine)};
  const int64_t rows = std::min(footprint.step_rows, options.context);
  for (const Value& buffer : plan_buffers(graph).buffers)
    footprint.scratch +=
        touched_bytes((buffer.selected ? kSelectedRows : rows) * padded_width(buffer.width) * sizeof(float));

  // What the widest product's encoded input takes, and the results between an expert's two products.
  int64_t input_bytes = 0, hidden_bytes = 0;
  for (const Node& node : graph.nodes) {
    const auto* experts = std::get_if<Experts>(&node.op);
    const int visits = rows * (experts != nullptr ? graph.values[node.inputs[1]].width / 2 : 1);
    for (const WeightId id : matrices_of(node.op)) {
      const Tensor& weight = graph.weights[id];
      const InputFormat& format = layout_of(weight, machine).product->input();
      input_bytes = std::max(input_bytes, EncodedRows{&format, visits, static_cast<int>(weight.columns())}.bytes());
    }
    if (experts != nullptr)
      hidden_bytes =
          std::max<int64_t>(hidden_bytes, visits * graph.weights[experts->down.weight].columns() * sizeof(float));
  }
  footprint.scratch += touched_bytes(input_bytes) + touched_bytes(hidden_bytes) +
                       kThreadBytes * (options.threads > 0 ? options.threads : usable_cores());
  return footprint;
}

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options) {
  fuse(graph);
  return std::make_unique<CpuBackend>(std::move(graph), options);
}

}  // namespace ingot::cpu
