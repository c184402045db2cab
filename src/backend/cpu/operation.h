// A node of the graph, with its weights loaded, ready to run.
#pragma once

#include <memory>
#include <span>

#include "backend/cpu/machine.h"
#include "backend/cpu/matrix.h"
#include "backend/step.h"
#include "graph/graph.h"

namespace ingot::cpu {

class PagedCache;
class Rotations;
class States;
class Weights;

// A value: a row for each row of the step.
struct Rows {
  float* data = nullptr;
  int width = 0;
  int stride = width;

  float* operator[](int row) const { return data + int64_t{row} * stride; }

  // The processor does not foresee short pieces of long rows.
  void prefetch(Range rows, Range columns) const {
    for (int row = rows.begin; row < rows.end; ++row) {
      prefetch_bytes((*this)[row] + columns.begin, columns.size() * sizeof(float));
    }
  }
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

// What an operation is made from. All that it refers to outlives the operation.
struct Resources {
  const Graph& graph;
  const Node& node;
  Machine& machine;
  Weights& weights;
  Rotations& rotations;
  PagedCache& cache;
  States& states;

  int input_width(int input) const { return graph.values[node.inputs[input]].width; }
  int output_width() const { return graph.values[node.outputs[0]].width; }
};

std::unique_ptr<Operation> make_operation(const Embed& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Compute& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Norm& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Linear& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Rope& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Attention& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const SelectRows& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Gather& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const HeadLinear& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Route& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const ChooseAdapters& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Experts& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Convolution& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const DeltaRule& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const SelectiveScan& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const Recurrence& op, const Resources& resources);
std::unique_ptr<Operation> make_operation(const GeneralAttention& op, const Resources& resources);

}  // namespace ingot::cpu
