// What the backends that compute in the calling process's memory share: they run a step at once, and draw on the host.
#pragma once

#include <span>

#include "backend/backend.h"

namespace ingot {

struct Rotation;

class HostBackend : public Backend {
 public:
  void submit(const Step& step) final;
  StepResult collect() final { return std::move(result_); }

 protected:
  explicit HostBackend(int output_width) : output_width_(output_width) {}

  // The graph's output, [output rows, width], valid until the next call. With one step in flight, no row of `step` is
  // kLastDrawn.
  virtual std::span<const float> run(const Step& step) = 0;
  // Of the step that has just run: see StepResult.
  virtual std::vector<float> hidden(const Step& step) = 0;

 private:
  int output_width_;
  StepResult result_;
};

// The indices, in the step, of the rows that need the output.
std::vector<int> output_rows(const Step& step);

// The cosine and the sine, both scaled, by which a row turns one pair of a head.
std::pair<float, float> turn_of(const Rotation& rotation, int pair, const Row& row, bool stretched);

// NaN if any is.
float row_maximum(std::span<const float> row);

// Sets each row of a ChooseAdapters node's output. Rows are `stride` apart.
void write_adapter_routes(const Step& step, int count, float* routes, int stride);

}  // namespace ingot
