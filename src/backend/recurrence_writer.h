// Writes a model's own recurrence as a GPU's code, in which a group of threads shares out each assignment's elements.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/recurrence.h"

namespace ingot {

// A language's way to say each thing, as patterns for std::format. Index n is the variable in, and term n is tn.
struct RecurrenceDialect {
  std::string_view points;   // opens a loop over a thread's share of {0} points, as `point`
  std::string_view sum;      // opens a loop of index {0} up to {1}
  std::string_view index;    // declares index {0} as {1}
  std::string_view term;     // declares term {0} as {1}, which may change
  std::string_view inside;   // whether {0} is from 0 to below {1}
  std::string_view read;     // if {0}, element {2} of array {1}; otherwise 0
  std::string_view write;    // sets element {1} of array {0} to term {2}
  std::string_view barrier;  // after which the threads see each other's writes
  std::string (*arithmetic)(const Term&);
};

class RecurrenceWriter {
 public:
  RecurrenceWriter(const Recurrence& op, const RecurrenceDialect& dialect, int threads);

  // A group takes `count` values of the independent index from `first` on: enough, if there are so many, to give each
  // thread an element of the state.
  int split_size() const { return split_ ? op_.index_sizes[*split_] : 1; }
  int part_size() const;

  // Statements that use the variables `first`, `count` and `row`.
  std::string code_of(const std::vector<Recurrence::Assignment>& assignments) const;

 private:
  const Recurrence& op_;
  const RecurrenceDialect& dialect_;
  int threads_;
  std::optional<int> split_ = op_.independent_index();
};

}  // namespace ingot
