// The options that change how tokens are chosen. Each overrides one of the model's own defaults.
#pragma once

#include "cli/command_line.h"
#include "engine/sampling.h"

namespace ingot {
struct Checkpoint;
}

namespace ingot::cli {

class SamplingArguments {
 public:
  std::vector<Argument> arguments();
  Sampling sampling(const Checkpoint& checkpoint) const;

 private:
  std::optional<float> temperature_, top_p_, min_p_, repetition_penalty_, presence_penalty_, frequency_penalty_;
  std::optional<int> top_k_;
  std::optional<uint64_t> seed_;
  std::vector<std::string> biases_;
  bool no_model_defaults_ = false;
};

}  // namespace ingot::cli
