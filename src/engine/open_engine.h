// Puts a blueprint on a device, with a context and a cache that fit the memory there.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "model/blueprint.h"

namespace ingot {

struct EngineOptions {
  std::string device = "auto";
  int threads = 0;                      // 0 for the physical cores that the process may use
  std::optional<int> context;           // by default the model's own, or as much of it as fits
  std::optional<CacheType> cache_type;  // by default f16; f32 on the reference device, or if the model asks
  std::optional<int64_t> memory;        // for weights, keys and values; by default, most of what the device has free
  std::optional<int> step_rows;         // by default, what suits the device
  int sequences = 64;                   // that run at once
  int idle_histories = 16;              // ended requests whose keys and values are kept for later prompts
  bool speculate = true;                // where the model and the device allow it
  std::vector<AdapterChoice> adapters;  // for requests that name none
  OnProgress on_progress;
};

std::unique_ptr<Engine> open_engine(const Blueprint& blueprint, const EngineOptions& options);

CacheType cache_type_for(const Blueprint& blueprint, const EngineOptions& options);
// What a graph's weights take, as they are stored.
int64_t weight_bytes(const Graph& graph);
// What one sequence's recurrent states take.
int64_t state_bytes(const Graph& graph);

}  // namespace ingot
