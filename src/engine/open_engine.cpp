#include "engine/open_engine.h"

#include <algorithm>
#include <numeric>

#include "backend/devices.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "engine/cache_budget.h"
#include "engine/cold_histories.h"
#include "engine/memory_plan.h"

namespace ingot {
namespace {

void check(const EngineOptions& options) {
  require_between("threads", options.threads, 0, kMaxThreads);
  require_between("sequences", options.sequences, 1, kMaxSequences);
  if (options.step_rows && *options.step_rows < 1) fail("a chunk must be at least 1 token, not {}", *options.step_rows);
  if (options.cold_cache.folder && options.cold_cache.identity.empty())
    fail("a cache folder needs the model's identity");
}

Histories make_histories(Backend& backend, const Graph& graph, const Blueprint& blueprint, const MemoryPlan& plan,
                         int idle, std::shared_ptr<ColdHistories> cold) {
  const int context = plan.backend.context;
  const CacheBudget cache(graph, plan.backend.cache_type, blueprint.bidirectional ? context : plan.step_rows);
  return {backend,
          Pages(graph.page_table_windows, cache.page_limits(plan.page_bytes, context)),
          {plan.backend.max_sequences, idle, !graph.states.empty()},
          std::move(cold)};
}

std::shared_ptr<ColdHistories> open_cold_cache(Backend& backend, const Blueprint& blueprint,
                                               const EngineOptions& options, const MemoryPlan& plan, const Room& room) {
  constexpr int64_t kMostQueuedBytes = 512 << 20;
  const ColdCacheOptions& cold = options.cold_cache;
  const bool spills = has_own_memory(options.device) && !backend.traits().block_format.empty();
  const int64_t memory = cold.memory.value_or(spills ? std::max<int64_t>(0, room.host - plan.host.peak()) / 4 : 0);
  if (blueprint.purpose.task != Purpose::Task::kGenerate || (memory == 0 && !cold.folder)) return nullptr;
  if (backend.traits().block_format.empty()) fail("the {} device has no cache outside its own memory", options.device);
  const std::string identity =
      formatted("{}\n{}", cold.identity, kCacheTypeNames[static_cast<int>(*options.cache_type)]);
  return std::make_shared<ColdHistories>(
      backend, identity,
      ColdStore::Options{memory, cold.folder, cold.disk, std::min(kMostQueuedBytes, room.device / 32),
                         options.on_notice});
}

std::shared_ptr<DraftModel> open_draft_model(const Blueprint& target, const EngineOptions& options,
                                             const MemoryPlan& plan) {
  const Blueprint& blueprint = *options.draft_model;
  const Graph graph = tiered_graph(blueprint, plan.backend.cache_type);
  std::unique_ptr<Backend> backend = open_backend(options.device, graph, plan.backend);
  Histories histories = make_histories(*backend, graph, blueprint, plan, plan.backend.max_sequences, nullptr);
  return std::make_shared<DraftModel>(std::move(backend), std::move(histories), blueprint.vocabulary,
                                      plan.backend.context, plan.step_rows,
                                      target.graph.hidden ? target.graph.values[*target.graph.hidden].width : 0);
}

}  // namespace

int64_t weight_bytes(const Graph& graph) {
  int64_t total = 0;
  for (const Tensor& weight : graph.weights) total += weight.bytes();
  return total;
}

int64_t state_bytes(const Graph& graph) {
  return std::reduce(graph.states.begin(), graph.states.end()) * sizeof(float);
}

CacheType cache_type_for(const Blueprint& blueprint, const EngineOptions& options) {
  const bool is_exact = blueprint.exact_cache || options.device == "reference";
  return options.cache_type.value_or(is_exact ? CacheType::kF32 : CacheType::kF16);
}

std::unique_ptr<Engine> open_engine(const Blueprint& blueprint, EngineOptions options) {
  check(options);
  options.device = choose_device(options.device);
  options.cache_type = cache_type_for(blueprint, options);
  const Room room = room_for(options);
  const MemoryPlan plan = plan_memory(blueprint, options, room);
  const std::string compromise = plan.compromise(options.context.value_or(blueprint.max_context));
  if (options.on_notice && !compromise.empty()) options.on_notice(compromise);

  const Graph graph = tiered_graph(blueprint, *options.cache_type);
  std::unique_ptr<Backend> backend = open_backend(options.device, graph, plan.backend);
  Histories histories = make_histories(*backend, graph, blueprint, plan, options.idle_histories,
                                       open_cold_cache(*backend, blueprint, options, plan, room));
  const float likely_row_cost = has_own_memory(options.device) && plan.backend.host_nodes == 0 ? 0.1F : 0.3F;
  Speculation speculation(
      {.enabled = options.speculate,
       .costs = {.row = options.row_cost.value_or(likely_row_cost), .replays = !graph.states.empty()},
       .measures = !options.row_cost,
       .model = plan.draft ? open_draft_model(blueprint, options, *plan.draft) : nullptr});
  const Engine::Limits limits{.vocabulary = blueprint.vocabulary,
                              .output_width = graph.output_width(),
                              .context = plan.backend.context,
                              .step_rows = plan.step_rows,
                              .output_rows = plan.output_rows,
                              .bidirectional = blueprint.bidirectional,
                              .stretch_after = blueprint.stretch_after,
                              .task = blueprint.purpose.task,
                              .adapters = blueprint.adapters,
                              .default_adapters = options.adapters};
  return std::make_unique<Engine>(std::move(backend), std::move(histories), std::move(speculation), limits);
}

}  // namespace ingot
