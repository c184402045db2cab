// Puts a blueprint on a device, with a context and a cache that fit the memory there.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "model/blueprint.h"

namespace ingot {

constexpr int kMaxSequences = 1024;

// Where keys, values and states go when they leave the device.
struct ColdCacheOptions {
  std::optional<int64_t> memory;  // by default none; but beside a GPU, a quarter of what the host has free
  std::optional<std::filesystem::path> folder;
  int64_t disk = 16'000'000'000;
  std::string identity;  // for a folder: what tells these weights, adapters and program from any others
};

struct EngineOptions {
  std::string device = "auto";
  int threads = 0;                      // 0 for the physical cores that the process may use
  std::optional<int> context;           // by default the model's own, or as much of it as fits
  std::optional<CacheType> cache_type;  // by default f16; f32 on the reference device, or if the model asks
  std::optional<int64_t> memory;        // the most of the device's to take; by default, most of what it has free
  std::optional<int> step_rows;         // by default, what suits the device
  int sequences = 64;                   // that run at once
  int idle_histories = 32;              // ended requests whose keys and values stay on the device for later prompts
  bool speculate = true;
  std::optional<float> row_cost;                 // see StepCosts; by default it is measured
  std::shared_ptr<const Blueprint> draft_model;  // a head, if the model's graph has a hidden value
  std::vector<AdapterChoice> adapters;           // for requests that name none
  ColdCacheOptions cold_cache;
  OnProgress on_progress;
  std::function<void(const std::string&)> on_notice;  // of what the user should know; perhaps on another thread
};

std::unique_ptr<Engine> open_engine(const Blueprint& blueprint, EngineOptions options);

CacheType cache_type_for(const Blueprint& blueprint, const EngineOptions& options);
// What a graph's weights take, as they are stored.
int64_t weight_bytes(const Graph& graph);
// What one sequence's recurrent states take.
int64_t state_bytes(const Graph& graph);

}  // namespace ingot
