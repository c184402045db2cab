// Runs an expression over part of a value, a term at a time, in strips that stay in L1.
#pragma once

#include <span>
#include <vector>

#include "backend/cpu/matrix.h"
#include "backend/cpu/operation.h"

namespace ingot::cpu {

// Some rows and columns of a node's output, and in an epilogue, what its op has computed for them.
struct Region {
  Range rows, columns;
  const float* results = nullptr;  // [result, row, stride], padded
  int64_t result_size = 0;
  int stride = 0;  // for the rows of terms too; at least the count of columns
};

class Evaluator {
 public:
  // With no expression, the output is the op's result.
  Evaluator(const std::optional<Expression>& expression, const Resources& resources);

  // Writes the region of `output`. A reduction needs a region of one whole row.
  void run(std::span<const Rows> inputs, const Rows& output, const Region& region, Workspace& workspace) const;

 private:
  struct Instruction {
    Term term;
    std::span<const float> vector;
  };

  const float* compute(const Instruction& instruction, std::span<const Rows> inputs, int width, const Region& strip,
                       std::span<const float* const> earlier, float* slot) const;

  const RowKernels& kernels_;
  std::vector<Instruction> instructions_;
};

}  // namespace ingot::cpu
