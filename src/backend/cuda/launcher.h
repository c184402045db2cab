// Loads kernels, and launches them in order on one stream, directly or as a CUDA graph.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/compiler.h"
#include "backend/cuda/driver.h"
#include "backend/cuda/plan.h"

namespace ingot::cuda {

class Launcher {
 public:
  Launcher(const Gpu& gpu, Compiler compiler);

  CUstream stream() const { return stream_.get(); }
  void wait() const;

  // The function of each, compiled and loaded if it is new.
  std::vector<CUfunction> load(std::span<const Launch> launches, const OnProgress& on_progress = {});

  // The first waits for all that came before, and each of the rest starts while the one before it runs. Launch i writes
  // to stamps[i], unless that is null, the time at which its inputs were ready.
  void run(std::span<const Launch> launches, std::span<const CUfunction> functions, uint64_t* stamps) const;

  // The same, to be run later by replay.
  Owned<CUgraphExec> record(std::span<const Launch> launches, std::span<const CUfunction> functions,
                            uint64_t* stamps) const;
  void replay(CUgraphExec graph) const;

 private:
  struct Loaded {
    Owned<CUmodule> module;
    CUfunction function = nullptr;
  };

  Loaded load_cubin(const std::string& cubin, const Launch& launch) const;

  const Gpu& gpu_;
  Compiler compiler_;
  Owned<CUstream> stream_;
  std::unordered_map<std::string, Loaded> loaded_;  // by source
};

}  // namespace ingot::cuda
