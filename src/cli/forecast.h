// What `ingot inspect` predicts of a model on this machine, or on one that the user describes.
#pragma once

#include "api/model.h"
#include "base/json.h"
#include "cli/command_line.h"

namespace ingot::cli {

class Forecast {
 public:
  std::vector<Argument> arguments();

  // `options` may name a device that this machine lacks, if they give its memory.
  Json make(const Blueprint& blueprint, EngineOptions options) const;
  static std::string summary(const Json& forecast);

 private:
  std::optional<std::string> host_memory_;
  std::optional<float> bandwidth_, host_bandwidth_, disk_bandwidth_;
};

}  // namespace ingot::cli
