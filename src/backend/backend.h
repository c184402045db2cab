// The one interface between the engine and a device.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/cache_codec.h"
#include "backend/step.h"
#include "base/progress.h"

namespace ingot {

struct BackendOptions {
  int threads = 0;  // 0 for the physical cores that the process may use
  CacheType cache_type = CacheType::kF16;
  int context = 4096;  // no run ends past it; it must cost no memory until it is used
  int max_sequences = 64;
  std::optional<int64_t>
      weight_limit;        // on the CPU, weights past this many bytes are read from the file as they are used
  int host_nodes = 0;      // a cut point of the graph: the nodes before it run on the CPU
  OnProgress on_progress;  // while loading
};

// What a backend would take of its device's memory, beside its pages and states. It is known before loading.
struct Footprint {
  int step_rows = 0;  // how many rows make an efficient step; larger steps are still right
  int64_t weights = 0;
  int64_t scratch = 0;  // for such a step
};

// What a backend can give to the host, and take back: one page, or all the recurrent states of one sequence.
struct CacheBlock {
  static constexpr int kStates = -1;

  int table = 0;  // a page table, or kStates
  int index = 0;  // the page, or the sequence
};

struct KernelTime {
  std::string name;  // describe() of its node
  int64_t calls = 0;
  double seconds = 0;
  double bytes = 0;       // of weights and cache that it had to read
  double operations = 0;  // multiplications and additions
};

// Made from a graph that select_output_rows has passed over; a tuned backend fuses it. Used by one thread at a time.
class Backend {
 public:
  struct Traits {
    std::string description;   // "AMD EPYC, 2 threads, AVX2"
    int steps_in_flight = 1;   // how many may be submitted and not yet collected
    std::string block_format;  // backends that agree in it can take each other's blocks; empty if it gives none
  };

  virtual ~Backend() = default;
  virtual const Traits& traits() const = 0;

  // Steps run, and are collected, in order. Either call may be the one that waits.
  virtual void submit(const Step& step) = 0;
  virtual StepResult collect() = 0;

  // Rows are undone by starting the next run earlier, which overwrites their keys and values. Recurrent states cannot
  // rewind like that, so they are copied to a spare sequence beforehand, and back. This takes its turn among the steps.
  virtual void copy_states(int /*from_sequence*/, int /*to_sequence*/) {}

  // A block's bytes mean nothing to the caller. These too take their turn, and return when they are done.
  virtual int64_t block_bytes(int /*table*/) const { return 0; }
  virtual void export_block(CacheBlock /*block*/, std::span<std::byte> /*out*/) {}
  virtual void import_block(CacheBlock /*block*/, std::span<const std::byte> /*bytes*/) {}

  // Times each kernel from now on, which may slow the steps. Taking the profile ends that.
  virtual void start_profile() {}
  virtual std::vector<KernelTime> take_profile() { return {}; }
};

}  // namespace ingot
