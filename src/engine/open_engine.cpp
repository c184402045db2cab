#include "engine/open_engine.h"

#include <algorithm>
#include <numeric>

#include "backend/devices.h"
#include "base/error.h"
#include "engine/cache_budget.h"

namespace ingot {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxSequences = 1024;
constexpr int kDraftRows = 8;  // past this, a CPU's time grows in step with the rows
constexpr int64_t kOutputBytesPerStep = 32 << 20;

void check(const Blueprint& blueprint, const EngineOptions& options) {
  require_between("threads", options.threads, 0, kMaxThreads);
  require_between("sequences", options.sequences, 1, kMaxSequences);
  if (options.step_rows && *options.step_rows < 1) fail("a chunk must be at least 1 token, not {}", *options.step_rows);
  require_between("this model's context", options.context.value_or(1), 1, blueprint.max_context);
  if (options.memory && *options.memory <= weight_bytes(blueprint.graph)) {
    fail(Error::Kind::kOutOfMemory, "the weights take {}, which is more than the {} of memory allowed",
         formatted_bytes(weight_bytes(blueprint.graph)), formatted_bytes(*options.memory));
  }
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
  const bool is_exact = blueprint.exact_cache || choose_device(options.device) == "reference";
  return options.cache_type.value_or(is_exact ? CacheType::kF32 : CacheType::kF16);
}

std::unique_ptr<Engine> open_engine(const Blueprint& blueprint, const EngineOptions& options) {
  check(blueprint, options);
  Graph graph = blueprint.graph;
  add_recent_tiers(graph, cache_type_for(blueprint, options));
  const std::string device = choose_device(options.device);
  const BackendOptions backend_options{
      .threads = options.threads,
      .cache_type = cache_type_for(blueprint, options),
      .context = options.context.value_or(blueprint.max_context),
      .max_sequences = options.sequences,
      .on_progress = options.on_progress,
  };
  std::unique_ptr<Backend> backend = open_backend(device, graph, backend_options);

  const int step_rows = std::min(options.step_rows.value_or(backend->traits().step_rows), backend_options.context);
  const CacheBudget cache(graph, backend_options.cache_type,
                          blueprint.bidirectional ? backend_options.context : step_rows);
  int64_t budget = backend->traits().free_bytes / 10 * 9;
  if (options.memory) budget = std::min(budget, *options.memory - weight_bytes(graph));
  // Recurrent states may have half of it, or what one sequence needs.
  const int sequences =
      std::clamp<int64_t>(budget / 2 / std::max<int64_t>(1, state_bytes(graph)), 1, options.sequences);
  budget -= sequences * state_bytes(graph);
  const int context = budget < 0 ? 0 : cache.longest_context(budget, backend_options.context);
  if (const int needed = options.context.value_or(1); context < needed) {
    fail(Error::Kind::kOutOfMemory,
         "a context of {} tokens needs {}, but {} is left beside the weights: at most {} fit", needed,
         formatted_bytes(cache.bytes(needed)), formatted_bytes(budget), context);
  }

  const int output_rows = std::max<int64_t>(1, kOutputBytesPerStep / sizeof(float) / graph.output_width());
  // Recurrent states cannot take back a wrong draft, and a device that runs ahead of the host would have to wait for
  // one.
  const bool speculates = options.speculate && graph.states.empty() && backend->traits().steps_in_flight == 1;
  const Engine::Limits limits{.vocabulary = blueprint.vocabulary,
                              .output_width = graph.output_width(),
                              .context = context,
                              .step_rows = step_rows,
                              .output_rows = options.step_rows ? step_rows : output_rows,
                              .bidirectional = blueprint.bidirectional,
                              .stretch_after = blueprint.stretch_after,
                              .task = blueprint.purpose.task,
                              .draft_rows = speculates ? kDraftRows : 0,
                              .adapters = blueprint.adapters,
                              .default_adapters = options.adapters};
  Pages pages(graph.page_table_windows, cache.page_limits(budget, context));
  Histories::CopyStates copy_states;
  if (!graph.states.empty()) copy_states = std::bind_front(&Backend::copy_states, backend.get());
  Histories histories(std::move(pages), sequences, options.idle_histories, copy_states);
  return std::make_unique<Engine>(std::move(backend), std::move(histories), limits);
}

}  // namespace ingot
