// Turns plans into pipelines and bindings, keeps them, and owns the memory that a pass works in.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "backend/webgpu/plan.h"
#include "backend/webgpu/storage.h"
#include "base/progress.h"

namespace ingot::webgpu {

class Launcher {
 public:
  struct ReadyPlan {
    Plan plan;
    std::vector<Dispatch> dispatches;
    Handle arguments = 0;
  };

  Launcher(Gpu& gpu, const Program& program, const Storage& storage);

  // Ahead of their first use.
  void compile(std::span<const Launch> launches, const OnProgress& on_progress);

  // Sends the description of a pass, and returns its dispatches. Null if it is too large for the device.
  const ReadyPlan* prepare(const PassShape& shape, std::span<const uint32_t> description);

  Handle arena(int number) const { return arenas_[number].buffer; }

  // Plans hold bindings, so they must go before a buffer is replaced.
  void forget_plans();

 private:
  Handle pipeline_of(const Kernel& kernel);
  Binding constants_of(const Kernel& kernel);
  void reserve(Binding& memory, int64_t bytes);
  ReadyPlan bind(Plan plan);

  Gpu& gpu_;
  const Program& program_;
  const Storage& storage_;
  std::array<Binding, 2> arenas_;
  Binding description_;
  std::unordered_map<std::string, Handle> pipelines_;  // by text
  std::map<std::vector<Constant>, Binding> constants_;
  std::map<PassShape, std::optional<ReadyPlan>> plans_;
};

}  // namespace ingot::webgpu
