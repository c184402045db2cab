#include "engine/memory_plan.h"

#include <algorithm>

#include "backend/devices.h"
#include "base/error.h"
#include "base/platform.h"
#include "engine/cache_budget.h"
#include "graph/split.h"

namespace ingot {
namespace {

constexpr int kShortContext = 1024;  // for less than this, weights make way
constexpr int kTightContext = 8192;  // the default once they have to
constexpr int kDraftContext = 16384, kDraftSequences = 8;
constexpr int kTightSequences = 3;  // of a recurrent model: one that runs, its mark and its snapshot
constexpr int64_t kOutputBytes = 32 << 20;
// The program itself, and its tokenizer.
constexpr int64_t kProcessBytes = 12 << 20, kBytesPerVocabularyEntry = 128;
constexpr int64_t kLeastProcess = 8 << 20;  // a limit that no process could keep is taken as one on the model alone

// A graph, or a part of one, on one device.
class Part {
 public:
  Part(const Graph& graph, const std::string& device, const Blueprint& blueprint, const EngineOptions& options,
       const BackendOptions& backend, int64_t room)
      : footprint(footprint_on(device, graph, backend)),
        step_rows(std::min(options.step_rows.value_or(footprint.step_rows), backend.context)),
        cache(graph, backend.cache_type, blueprint.bidirectional ? backend.context : step_rows),
        states(state_bytes(graph)),
        overhead(footprint.scratch),
        output_bytes(std::min(kOutputBytes, room / 32)) {
    if (!has_own_memory(device))
      overhead += kProcessBytes + kBytesPerVocabularyEntry * std::min(blueprint.vocabulary, 1 << 20);
    usable = std::max(std::min(room, kLeastProcess), room - overhead - 2 * output_bytes);
    for (const Node& node : graph.nodes) {
      for (const WeightId id : matrices_of(node.op)) {
        const Tensor& weight = graph.weights[id];
        const bool is_expert = std::holds_alternative<Experts>(node.op);
        (is_expert ? experts_ : plain_) += weight.bytes();
        if (is_expert) chosen_ += weight.bytes() / weight.shape[0] * graph.values[node.inputs[1]].width / 2;
      }
    }
  }

  int64_t need(int context) const { return cache.bytes(context) + states; }
  bool holds(int context) const { return footprint.weights + need(context) <= usable; }

  // With `kept` bytes of weights in memory. Plain matrices have first claim, and experts are taken as equally popular.
  MemoryUse use(int context, int64_t kept) const {
    kept = std::min(kept, footprint.weights);
    const double missing =
        (plain_ + experts_) * (1 - static_cast<double>(kept) / std::max<int64_t>(1, footprint.weights));
    const double missing_experts = std::min<double>(missing, experts_);
    const auto from_file =
        static_cast<int64_t>(missing - missing_experts + missing_experts / std::max<int64_t>(1, experts_) * chosen_);
    return {kept, footprint.weights - kept, need(context), overhead, plain_ + chosen_ - from_file, from_file};
  }

  Footprint footprint;
  int step_rows;
  CacheBudget cache;
  int64_t states, overhead, output_bytes;
  int64_t usable = 0;  // for weights, pages and states

 private:
  int64_t plain_ = 0, experts_ = 0, chosen_ = 0;  // bytes of matrices; of experts, all and those that a token reads
};

class Planner {
 public:
  Planner(const Blueprint& blueprint, const EngineOptions& options, Room room)
      : blueprint_(blueprint), options_(options), room_(room), graph_(tiered_graph(blueprint, *options.cache_type)) {
    plan_.backend = {.threads = options.threads,
                     .cache_type = *options.cache_type,
                     .context = options.context.value_or(blueprint.max_context),
                     .max_sequences = options.sequences,
                     .on_progress = options.on_progress};
  }

  MemoryPlan plan() && {
    const Part whole = part(graph_, options_.device, room_.device);
    if (whole.holds(options_.context.value_or(std::min(blueprint_.max_context, kShortContext)))) {
      keep_all(whole);
    } else {
      context() = options_.context.value_or(std::min(blueprint_.max_context, kTightContext));
      if (whole.states > 0) sequences() = std::min(sequences(), kTightSequences);
      if (has_own_memory(options_.device)) {
        split();
      } else {
        plan_.device = keep_some(whole);
      }
    }
    return std::move(plan_);
  }

 private:
  int& context() { return plan_.backend.context; }
  int& sequences() { return plan_.backend.max_sequences; }

  Part part(const Graph& graph, const std::string& device, int64_t room) const {
    return {graph, device, blueprint_, options_, plan_.backend, room};
  }

  void step_as(const Part& part) {
    plan_.step_rows = std::min(part.step_rows, context());
    plan_.output_rows = options_.step_rows
                            ? plan_.step_rows
                            : std::max<int64_t>(1, part.output_bytes / sizeof(float) / graph_.output_width());
  }

  void keep_all(const Part& whole) {
    const int64_t spare = whole.usable - whole.footprint.weights;
    // Recurrent states may have half of it, or what one sequence needs.
    const int64_t least_pages = whole.cache.bytes(options_.context.value_or(1));
    if (whole.states > 0)
      sequences() = std::clamp<int64_t>(std::min(spare / 2, spare - least_pages) / whole.states, 1, sequences());
    plan_.page_bytes = spare - sequences() * whole.states;
    context() = whole.cache.longest_context(plan_.page_bytes, context());
    plan_.device = whole.use(context(), whole.footprint.weights);
    step_as(whole);
  }

  MemoryUse keep_some(const Part& part) {
    // A browser reads files far too slowly to run weights from them.
    if (kInBrowser && !options_.context) {
      const int64_t spare = std::max<int64_t>(0, part.usable - part.footprint.weights - sequences() * part.states);
      context() = std::max(part.cache.longest_context(spare, context()), std::min(context(), kPageTokens));
    }
    if (const int64_t need = part.footprint.weights + part.need(context()) + (sequences() - 1) * part.states;
        kInBrowser && need > part.usable) {
      fail(Error::Kind::kOutOfMemory,
           "the model is too large for this browser: it needs {} with a context of {} tokens, and there is room for {}",
           formatted_bytes(need), context(), formatted_bytes(part.usable));
    }
    if (!kInBrowser && !options_.context)
      context() = std::max(part.cache.longest_context(part.usable / 4, context()), std::min(context(), kPageTokens));
    if (part.states > 0 && part.need(context()) + (sequences() - 1) * part.states > part.usable / 2) sequences() = 1;
    const int64_t left = part.usable - part.need(context()) - (sequences() - 1) * part.states;
    if (left < 0) {
      fail(Error::Kind::kOutOfMemory,
           "a context of {} tokens needs {}, but only {} of memory is left for it: at most {} fit", context(),
           formatted_bytes(part.need(context())), formatted_bytes(part.usable),
           part.cache.longest_context(part.usable - part.states, context()));
    }
    if (left < part.footprint.weights) plan_.backend.weight_limit = left;
    step_as(part);
    return part.use(context(), left);
  }

  // The GPU takes as many of the last layers as it can, with the head, which is the widest.
  void split() {
    // The CPU sets the size of a step, and so the GPU's scratch.
    BackendOptions short_steps = plan_.backend;
    short_steps.context =
        std::min(context(), options_.step_rows.value_or(footprint_on("cpu", graph_, plan_.backend).step_rows));
    const auto on_gpu = [&](int cut) {
      return Part(split_graph(graph_, cut).second, options_.device, blueprint_, options_, short_steps, room_.device);
    };
    const std::vector<int> cuts = cut_points(graph_);
    const auto cut = std::ranges::partition_point(cuts, [&](int at) {
      const Part part = on_gpu(at);
      return part.footprint.weights + part.need(context()) + (sequences() - 1) * part.states > part.usable;
    });
    if (cut == cuts.end()) {
      fail(Error::Kind::kOutOfMemory,
           "the GPU's {} cannot hold even the model's last layer and its head: use --device cpu",
           formatted_bytes(room_.device));
    }
    plan_.backend.host_nodes = *cut;
    plan_.host = keep_some(part(split_graph(graph_, *cut).first, "cpu", room_.host));
    const Part last = on_gpu(*cut);
    plan_.device = last.use(context(), last.footprint.weights);
  }

  const Blueprint& blueprint_;
  const EngineOptions& options_;
  Room room_;
  Graph graph_;
  MemoryPlan plan_;
};

// A draft model has one context's pages, and takes its memory first.
MemoryPlan plan_draft(EngineOptions options, Room& room) {
  const Blueprint& blueprint = *options.draft_model;
  options.context = std::min({options.context.value_or(kDraftContext), blueprint.max_context, blueprint.stretch_after});
  options.sequences = kDraftSequences;
  options.step_rows.reset();
  if (blueprint.exact_cache) options.cache_type = CacheType::kF32;
  MemoryPlan plan = within("the draft model", [&] { return Planner(blueprint, options, room).plan(); });
  plan.page_bytes = 0;
  plan.device.context += (plan.backend.max_sequences - 1) * state_bytes(blueprint.graph);
  if (!has_own_memory(options.device)) plan.device.overhead -= kProcessBytes;
  room.device -= plan.device.peak();
  if (plan.device.unloaded > 0 || plan.backend.host_nodes > 0 || room.device <= 0)
    fail(Error::Kind::kOutOfMemory, "the draft model needs {}, which leaves no room for the model",
         formatted_bytes(plan.device.peak() + plan.device.unloaded + plan.host.weights));
  return plan;
}

}  // namespace

Graph tiered_graph(const Blueprint& blueprint, CacheType type) {
  Graph graph = blueprint.graph;
  add_recent_tiers(graph, type);
  return graph;
}

Room room_for(const EngineOptions& options) {
  // Other programs' use of the host comes and goes more than their use of a GPU.
  const int64_t host = free_bytes_on("cpu") / 10 * 9;
  const int64_t device = has_own_memory(options.device) ? free_bytes_on(options.device) / 20 * 19 : host;
  return {std::min(device, options.memory.value_or(device)), host};
}

MemoryPlan plan_memory(const Blueprint& blueprint, const EngineOptions& options, Room room) {
  require_between("this model's context", options.context.value_or(1), 1, blueprint.max_context);
  std::shared_ptr<const MemoryPlan> draft;
  if (options.draft_model && options.speculate) draft = std::make_shared<MemoryPlan>(plan_draft(options, room));
  MemoryPlan plan = Planner(blueprint, options, room).plan();
  plan.draft = std::move(draft);
  return plan;
}

int64_t memory_for(const Blueprint& blueprint, EngineOptions options) {
  constexpr int64_t kBoundless = int64_t{1} << 60;
  options.cache_type = cache_type_for(blueprint, options);
  const MemoryPlan plan = plan_memory(blueprint, options, {kBoundless, kBoundless});
  // Recurrent states may take half of what the weights leave.
  const int64_t model = plan.device.weights + plan.device.context * (blueprint.graph.states.empty() ? 1 : 2);
  if (model <= kLeastProcess && !plan.draft) return model;
  const int64_t bytes = model + plan.device.overhead;
  return bytes + std::min(2 * kOutputBytes, bytes / 15) + (plan.draft ? plan.draft->device.peak() : 0);
}

std::string MemoryPlan::compromise(int max_context) const {
  std::vector<std::string> parts;
  if (backend.host_nodes > 0)
    parts.push_back(formatted("{} of weights run on the CPU", formatted_bytes(host.weights + host.unloaded)));
  if (const int64_t unloaded = device.unloaded + host.unloaded; unloaded > 0)
    parts.push_back(formatted("{} of weights are read from the file as they are used", formatted_bytes(unloaded)));
  if (parts.empty() && backend.context >= max_context) return "";
  parts.push_back(formatted("the context is {} tokens", backend.context));
  return formatted("To fit the memory, {}.", joined(parts, ", and "));
}

}  // namespace ingot
