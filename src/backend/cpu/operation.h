// A node of the graph, with its weights loaded, ready to run.
#pragma once

#include <memory>
#include <span>

#include "backend/cpu/machine.h"
#include "backend/step.h"
#include "graph/graph.h"

namespace ingot::cpu {

class PagedCache;
class Rotations;
class Weights;

// A value: a row for each row of the step.
struct Rows {
  float* data = nullptr;
  int width = 0;

  float* operator[](int row) const { return data + int64_t{row} * width; }
};

struct Call {
  const Step& step;
  int rows;  // of the outputs; never 0
  std::span<const Rows> inputs, outputs;
};

struct Cost {
  double bytes = 0, operations = 0;
};

class Operation {
 public:
  virtual ~Operation() = default;
  virtual void run(const Call& call) = 0;
  virtual Cost cost(const Call& /*call*/) const { return {}; }
};

// What operations are made from. All of it outlives them.
struct Resources {
  const Graph& graph;
  Machine& machine;
  Weights& weights;
  Rotations& rotations;
  PagedCache& cache;
};

std::unique_ptr<Operation> make_operation(const Embed& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Compute& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Norm& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Linear& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Rope& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Attention& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const SelectRows& op, const Resources& resources);

}  // namespace ingot::cpu
