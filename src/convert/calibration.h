// Runs a model over a text, to learn which rounding errors matter, and where bits are best spent.
#pragma once

#include "convert/evaluation.h"
#include "convert/matrices.h"

namespace ingot {

constexpr int kMaxCalibrationTokens = 1 << 17;

// It runs on the CPU, whose results do not depend on the threads.
class Calibration {
 public:
  // With no text, the model writes its own.
  Calibration(const Blueprint& blueprint, const Checkpoint& checkpoint,
              const std::optional<std::filesystem::path>& text, const EngineOptions& options);

  // Gives a weighting to each matrix that has an input.
  void measure_inputs(std::vector<Matrix>& matrices) const;

  // For each matrix, the KL divergence that rounding it alone to `type` would cause.
  std::vector<double> measure_harm(const std::vector<Matrix>& matrices, const StorageType& type) const;

  const Graph& graph() const { return blueprint_.graph; }
  int threads() const { return options_.threads; }

 private:
  using OnOutput = std::function<void(int position, std::span<const float> output)>;

  Windows own_text(const Checkpoint& checkpoint) const;
  void run(Graph graph, std::span<const std::vector<Token>> windows, const OnOutput& on_output) const;
  void report(std::string_view task, int64_t done, int64_t total) const;

  const Blueprint& blueprint_;
  EngineOptions options_;
  OnProgress on_progress_;
  Windows windows_;
};

}  // namespace ingot
