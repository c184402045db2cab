// What goes where, and how long a context fits beside it. Planning loads nothing, and needs no such device to exist.
//
// Speed comes first: if the weights fit beside a short context, the default context is what then fits. Otherwise a GPU
// leaves its first layers to the CPU, and the CPU reads what it cannot keep from the file at each use.
#pragma once

#include "engine/open_engine.h"

namespace ingot {

// The bytes that a process may take.
struct Room {
  int64_t device = 0;
  int64_t host = 0;  // if the device has memory of its own
};

// Of one memory, in bytes.
struct MemoryUse {
  int64_t weights = 0;
  int64_t unloaded = 0;  // weights that stay in the file
  int64_t context = 0;   // keys, values and states of one whole context
  int64_t overhead = 0;  // the process, and a step's scratch
  // The weights that one token reads from this memory, and from the file.
  int64_t token_bytes = 0, token_file_bytes = 0;

  int64_t peak() const { return weights + context + overhead; }
};

struct MemoryPlan {
  BackendOptions backend;
  int step_rows = 0;
  int output_rows = 0;     // of a step, that return the whole output to the host
  int64_t page_bytes = 0;  // for all sequences; they get at least what one context needs
  MemoryUse device, host;  // `host` is for the layers that a GPU leaves
  std::shared_ptr<const MemoryPlan> draft;

  // One sentence, or nothing if all the model's weights and context fit the device.
  std::string compromise(int max_context) const;
};

// What is free now, within the options' limit.
Room room_for(const EngineOptions& options);

// `options` must name its device and cache type. Throws if even the keys and values do not fit.
MemoryPlan plan_memory(const Blueprint& blueprint, const EngineOptions& options, Room room);

// The least of its device's memory that holds all of a model's weights and the options' context.
int64_t memory_for(const Blueprint& blueprint, EngineOptions options);

// The graph as a backend takes it.
Graph tiered_graph(const Blueprint& blueprint, CacheType type);

}  // namespace ingot
