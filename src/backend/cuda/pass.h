// A step runs as two passes through the graph, one for each kind of row. This describes a pass to the kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cuda/pages.h"
#include "backend/step.h"

namespace ingot::cuda {

// Joining the parts of a generated row's context takes as long as a few hundred keys do, so short ones stay whole.
constexpr int kLongestUnsplit = 512;
constexpr int kLeastSpan = 256;

// All that decides a pass's launches. Passes of one shape replay one CUDA graph.
struct PassShape {
  Run::Kind kind = Run::Kind::kGenerated;
  int rows = 0;
  int runs = 1;
  int outputs = 0;
  int draws = 0;
  int query_tiles = 0;  // of a prompt pass
  int spans = 1;        // of a generated pass: a power of two of kLeastSpan that covers its longest context

  // Where each array of the description starts, in bytes. The RowData come first; pages and embeddings, last.
  int64_t runs_at() const;
  int64_t draws_at() const;
  int64_t selection_at() const;
  int64_t query_tiles_at() const;
  int64_t pages_at() const;

  auto operator<=>(const PassShape&) const = default;
};

// Output rows whose values go back to the host.
struct OutputRange {
  int first, count;
};

struct Pass {
  PassShape shape;
  std::vector<std::byte> description;  // a multiple of 16 bytes
  std::vector<OutputRange> wanted;
};

struct DrawnTokens {
  Token* of_step;      // in host memory, for all the step's runs that draw
  Token* by_sequence;  // on the GPU
};

// The pass of the step's runs of one kind.
Pass describe_pass(const Step& step, Run::Kind kind, Pages& pages, DrawnTokens drawn);

}  // namespace ingot::cuda
