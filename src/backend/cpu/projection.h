// The products of one input with a few matrices, or stacks of matrices, and their biases. Linears, experts and the
// matrices of heads differ only in which rows meet which matrix of a stack, and in what they do with a tile of results.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backend/cpu/evaluator.h"
#include "backend/cpu/matrix.h"
#include "backend/cpu/operation.h"

namespace ingot::cpu {

// Rows of input that meet the same matrix of each stack.
struct Band {
  int matrix = 0;
  Range rows;
};

class Projection {
 public:
  // With `joint`, the segments are of one width, and a tile has the results of all of them.
  Projection(std::span<const Linear::Segment> segments, bool joint, bool precise, const Resources& resources);

  // Makes room in `storage` for this many rows of input, which any threads may then set.
  void reserve_input(int rows, Buffer<std::byte>& storage);
  void set_input(int row, const float* values) const;
  void copy_input(int from_row, int to_row) const;

  // Appends bands of even size that cover `rows`, each small enough for L2.
  void add_bands(int matrix, Range rows, std::vector<Band>& bands) const;

  // Before multiplying these bands, in case the matrices are not all in memory. `run` calls it.
  void load(std::span<const Band> bands) const;

  // Shares the products among the threads. Each calls `finish(band, output, region, workspace)` for a tile at a time,
  // where `output` numbers the segment, or is 0 if they are joint.
  template <typename Finish>
  void run(std::span<const Band> bands, const Finish& finish) const {
    load(bands);
    machine_.share(bands.size() * all_panels_, [&](int task, int end, Workspace& workspace) {
      while (task < end) {
        const Band& band = bands[task / all_panels_];
        int panel = task % all_panels_, output = 0;
        while (panel >= panels(output)) panel -= panels(output++);
        const int count = std::min({end - task, tile_panels(band.rows.size()), panels(output) - panel});
        finish(band, output, multiply(band, output, {panel, panel + count}, workspace), workspace);
        task += count;
      }
    });
  }

  // One tile, in the workspace's `results`. If the same panels of another matrix come next, `next` prefetches them.
  Region multiply(const Band& band, int output, Range panel_range, Workspace& workspace,
                  const Band* next = nullptr) const;

  int panels(int output) const { return segments_[output].matrix.panels(); }
  int tile_panels(int rows) const;
  Cost cost(std::span<const Band> bands) const;

 private:
  struct Segment {
    PackedMatrix matrix;
    std::span<const float> bias;
    size_t input;  // into inputs_
    WeightId weight;
  };

  Machine& machine_;
  Weights& weights_;
  bool joint_;
  bool resident_ = true;
  std::vector<Segment> segments_;
  std::vector<EncodedRows> inputs_;  // one for each format that the segments read
  int copies_ = 1;                   // the most rows of results that a row of input has
  int all_panels_ = 0;               // of every output
};

}  // namespace ingot::cpu
