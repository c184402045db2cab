// A recurrence that a model writes for itself: assignments to small arrays, which run once for each row.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/expression.h"

namespace ingot {

// One f32 for each point of some indices. Every operation is rounded, and none is fused.
struct Formula {
  enum class Kind {
    kConstant,
    kArithmetic,  // `op` of the operands
    kIndex,       // the value of index `source`
    kRead,        // an element of array `source`; 0 outside its shape
    kSum,         // of the operand, from +0, as index `source` ascends
  };

  struct Subscript {
    int index = -1;  // -1 for none
    int offset = 0;

    bool operator==(const Subscript&) const = default;
  };

  Kind kind = Kind::kConstant;
  Term::Op op = Term::Op::kConstant;
  float constant = 0;
  int source = -1;
  std::vector<Subscript> subscripts;
  std::vector<Formula> operands;
};

// Inputs: those that its arrays name. At cache index 0 `start` runs, which assigns all of the state and reads only
// weights. Then `step` runs for each row, and assigns the output.
struct Recurrence {
  struct Array {
    enum class Home { kInput, kWeight, kState, kScratch, kOutput };

    Home home = Home::kScratch;
    int place = 0;           // which input; the WeightId of a vector; or where it starts in the state or the scratch
    std::vector<int> shape;  // the last dimension is the fastest

    int64_t size() const;
    int64_t stride(size_t dimension) const;
  };

  // Writes every element of an array that `value` does not read.
  struct Assignment {
    int array = 0;
    std::vector<int> indices;  // one for each dimension, of its size, and all different
    Formula value;
  };

  int state = 0;  // a StateId
  std::vector<int> index_sizes;
  std::vector<Array> arrays;
  std::vector<Assignment> start, step;

  // Of the arrays that have this home.
  int64_t floats_in(Array::Home home) const;
  // The largest index whose values, like heads, never read what another value writes, and so can run in parallel.
  std::optional<int> independent_index() const;
};

}  // namespace ingot
