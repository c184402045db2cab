// Where a graph's weights lie in one allocation on the GPU, and putting them there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/kernels/arguments.cuh"
#include "graph/graph.h"

namespace ingot::cuda {

// Of everything that is laid out in a larger allocation.
constexpr int64_t aligned(int64_t bytes) { return (bytes + 255) / 256 * 256; }

// Of a matrix, or of each in a stack.
inline int matrix_rows(const Tensor& tensor) { return tensor.shape[tensor.shape.size() - 2]; }

// The small things come first: vectors, rotations, gathered columns and rows' exponents. Then come the matrices' tiles.
class Weights {
 public:
  // Only plans, so it needs no GPU. The graph must outlive it.
  explicit Weights(const Graph& graph);

  int64_t bytes() const { return bytes_; }

  // Packs every weight into `memory`, which has bytes(), and which the addresses below are in from then on.
  void upload(std::byte* memory, const BackendOptions& options);

  Matrix matrix(WeightId id) const;
  const float* vector(std::optional<WeightId> id) const;
  NormVectors norm(const std::optional<Normalization>& norm) const;
  const Turn* turns(const std::optional<Rotation>& rotation) const;
  const int* columns(const Gather& gather) const;  // of the graph

 private:
  struct Place {
    bool is_matrix = false;
    int64_t small = 0;  // of a vector's values, or a matrix's exponents
    int64_t tiles = 0;
  };

  template <typename T>
  const T* at(int64_t offset) const;
  int64_t take(int64_t bytes);
  void add(const Op& op);
  void add_rotation(const std::optional<Rotation>& rotation);
  void upload_tiles(std::vector<std::byte>& small, const BackendOptions& options) const;

  const Graph& graph_;
  std::vector<Place> places_;
  std::vector<std::pair<Rotation, int64_t>> rotations_;
  std::map<const Gather*, int64_t> gathers_;
  int64_t small_bytes_ = 0;
  int64_t bytes_ = 0;
  uintptr_t base_ = 0;
};

}  // namespace ingot::cuda
