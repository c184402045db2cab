// The dispatches of a pass of one shape, and where its values lie. Planning needs no GPU.
#pragma once

#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "backend/webgpu/pass.h"

namespace ingot::webgpu {

struct Launch {
  Kernel kernel;
  std::array<int64_t, 3> groups;
  const Node* node;  // null for a draw
};

struct Plan {
  std::vector<Launch> launches;
  std::array<int64_t, 2> arena_words{};
  Place output, hidden, tokens;

  bool fits(const Capabilities& device) const;
};

Plan plan_pass(const Program& program, const PassShape& shape);

// What the files that plan each op share.
class Planner {
 public:
  Planner(const Program& program, const PassShape& shape) : program(program), shape(shape) {}

  Plan plan() &&;

  const Node& node() const { return *node_; }
  int rows() const { return graph.values[node_->outputs[0]].selected ? shape.outputs : shape.rows; }
  int width(int output = 0) const { return graph.values[node_->outputs[output]].width; }
  std::vector<Place> inputs() const;
  Place input(int index = 0) const { return places_[node_->inputs[index]]; }
  // By default, in the arena that its first input is not in.
  Place output(int index = 0, std::optional<int> arena = {});
  void alias(const Place& output) { places_[node_->outputs[0]] = output; }
  // Lasts as long as the node.
  Place scratch(int arena, int64_t rows, int width);

  Kernel kernel(std::string name, int threads, int arena) const;
  // A kernel whose threads each set one element of `output` to element(row, column), which is for the caller to define.
  Kernel elementwise(const Place& output) const;
  void launch(Kernel kernel, int64_t x, int64_t y = 1, int64_t z = 1);
  void launch_elementwise(Kernel kernel);

  // Defines name(row, column), and what preparation.wgsl does with its heads of this width.
  void prepare(Kernel& kernel, const std::string& name, const Place& value, int width,
               const Attention::Preparation& preparation) const;
  // Sets `output` to the epilogue of the prepared heads of `value`.
  void launch_preparation(const Place& value, int width, const Attention::Preparation& preparation,
                          const std::optional<Expression>& epilogue, const Place& output);

  const Program& program;
  const Graph& graph = program.graph;
  const Capabilities& device = program.device;
  const PassShape shape;

 private:
  int64_t allocate(int arena, int64_t words, int key);
  void plan_draws();

  const Node* node_ = nullptr;
  int scratches_ = 0;          // of the node
  std::vector<Place> places_;  // by value
  std::map<std::tuple<int, int64_t, int>, int64_t> allocations_;
  Plan plan_;
};

// In plan_products.cpp.
void plan_op(Planner& planner, const Linear& op);
void plan_op(Planner& planner, const HeadLinear& op);
void plan_op(Planner& planner, const Experts& op);

// In plan_attention.cpp.
void plan_op(Planner& planner, const Attention& op);
void plan_op(Planner& planner, const GeneralAttention& op);

// In plan_recurrences.cpp.
void plan_op(Planner& planner, const Convolution& op);
void plan_op(Planner& planner, const DeltaRule& op);
void plan_op(Planner& planner, const SelectiveScan& op);
void plan_op(Planner& planner, const Recurrence& op);

}  // namespace ingot::webgpu
