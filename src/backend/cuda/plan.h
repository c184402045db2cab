// Turns a fused graph into the launches of one pass. Planning needs no GPU.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "backend/cuda/kernel.h"
#include "backend/cuda/pass.h"
#include "backend/cuda/target.h"
#include "backend/cuda/weights.h"
#include "graph/buffers.h"
#include "graph/fusion.h"

namespace ingot::cuda {

// Ways to run a product, by its shape. The first candidate is the default. See tuning.h.
using Candidates = std::map<std::string, std::vector<std::string>>;
using Choices = std::map<std::string, std::string>;

// What stays the same from pass to pass.
struct Program {
  Program(Graph unfused, const Target& gpu, CacheType cache_type);
  Program(const Program&) = delete;

  ExpertNorms expert_norms;
  Graph graph;
  Target target;
  BufferPlan buffers;
  PageLayout page_layout;
  Weights weights;
  Choices choices;
};

// On the GPU.
struct Addresses {
  std::byte* description = nullptr;  // of the pass
  std::byte* workspace = nullptr;
  int* arrivals = nullptr;
  Token* last_drawn = nullptr;
};

constexpr int kStaticSharedBytes = 2048;  // kept back for what kernels declare, and for alignment

struct Geometry {
  std::array<int, 3> grid = {1, 1, 1};
  int threads = 0;
  int shared_bytes = 0;
  bool wants_cache = false;  // whether what shared memory it leaves should be L1, and not room for the next kernel
};

struct Launch {
  Kernel kernel;
  Geometry geometry;
  std::vector<std::byte> arguments;  // one of the structs in kernels/arguments.cuh
  const Node* node;                  // null for drawing
};

template <typename Arguments>
Launch make_launch(const Kernel& kernel, const Geometry& geometry, const Arguments& arguments,
                   const Node* node = nullptr) {
  const auto bytes = std::as_bytes(std::span(&arguments, 1));
  return {kernel, geometry, {bytes.begin(), bytes.end()}, node};
}

struct Plan {
  std::vector<Launch> launches;
  const float *output = nullptr, *hidden = nullptr;
  // What it needs at the Addresses. A plan that was made with less is good only for these figures and its kernels.
  int64_t workspace_bytes = 0;
  int64_t arrival_bytes = 0;
  Candidates candidates;
};

Plan plan_pass(const Program& program, const PassShape& shape, const Addresses& addresses);

// Passes that between them need every kernel that a step is likely to. The longest prompt is last.
std::vector<PassShape> usual_shapes(int longest_prompt);

// What the planning of each op works with.
class Planner {
 public:
  Planner(const Program& planned, const PassShape& pass_shape, const Addresses& where);

  const Program& program;
  const Graph& graph;
  const PassShape& shape;
  const Addresses& addresses;

  Plan plan() &&;

  const Node& node() const { return *node_; }
  int rows() const { return graph.values[node_->outputs[0]].selected ? shape.outputs : shape.rows; }
  int width(ValueId value) const { return graph.values[value].width; }
  float* input(int index) const { return values_[node_->inputs[index]]; }
  float* output(int index = 0) const { return values_[node_->outputs[index]]; }
  // Moves on to the next node, which the current one's kernel does too.
  const Node& take_next() { return *++node_; }
  Operands operands(const std::optional<Expression>& expression) const;

  template <typename T = RowData>
  const T* described(int64_t offset = 0) const {
    return address<T>(addresses.description, offset);
  }

  // For the current node alone.
  template <typename T>
  T* scratch(int64_t count) {
    const int64_t offset = std::exchange(scratch_end_, scratch_end_ + aligned(count * sizeof(T)));
    plan_.workspace_bytes = std::max(plan_.workspace_bytes, scratch_end_);
    return address<T>(addresses.workspace, offset);
  }

  // Calls `plan`, whose scratch later kernels may then use again.
  template <typename Work>
  void with_own_scratch(const Work& plan) {
    const int64_t end = scratch_end_;
    plan();
    scratch_end_ = end;
  }

  int* arrivals(int64_t count);

  // The index of the program's choice among `names`.
  int choose(const std::string& product, const std::vector<std::string>& names);

  template <typename Arguments>
  void launch(const Kernel& kernel, const Geometry& geometry, const Arguments& arguments) {
    plan_.launches.push_back(make_launch(kernel, geometry, arguments, node_));
  }

 private:
  // Not pointer arithmetic, since `base` may be null.
  template <typename T>
  static T* address(std::byte* base, int64_t offset) {
    return std::bit_cast<T*>(reinterpret_cast<uintptr_t>(base) + offset);
  }

  void plan_draws();

  const Node* node_ = nullptr;
  std::vector<float*> values_;
  int64_t scratch_end_ = 0;
  Plan plan_;
};

// One kernel may do a convolution, a delta rule and a norm. This keeps its output from sharing memory with its inputs.
void join_delta_layers(Graph& graph);

void plan_op(Planner& planner, const Linear& op);
void plan_op(Planner& planner, const HeadLinear& op);
void plan_op(Planner& planner, const Route& op);
void plan_op(Planner& planner, const Experts& op);
void plan_op(Planner& planner, const Attention& op);
void plan_op(Planner& planner, const Convolution& op);
void plan_op(Planner& planner, const DeltaRule& op);
void plan_op(Planner& planner, const SelectiveScan& op);
void plan_op(Planner& planner, const Recurrence& op);
void plan_op(Planner& planner, const GeneralAttention& op);

}  // namespace ingot::cuda
