// What the backend holds of one sequence.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "engine/pages.h"

namespace ingot {

// All but the tokens that decides what a sequence's keys, values and states are, or who may reuse them.
struct Scope {
  uint64_t owner = 0;  // see Request::cache_scope
  bool stretched = false;
  std::vector<AdapterChoice> adapters;

  bool operator==(const Scope&) const = default;
};

struct History {
  static constexpr int kNever = std::numeric_limits<int>::max();

  // Recurrent states as they were before some rows that may have to be undone.
  struct Mark {
    int sequence;  // that holds them
    int start, end;
  };

  int sequence = 0;  // its number in the backend
  Scope scope;
  std::vector<Token> tokens;
  int fed = 0;  // how many rows have been scheduled: the tokens, and perhaps one that is still being drawn
  PageList pages;
  bool in_use = true;
  bool is_snapshot = false;
  bool saved = false;          // as it now is, to the cache's folder
  int unsubmitted = kNever;    // the first of its rows in the step that is being scheduled
  std::vector<int> snapshots;  // the lengths at which it has yet to be copied, in order
  std::optional<Mark> mark;

  int next_snapshot() const { return snapshots.empty() ? kNever : snapshots.front(); }
};

}  // namespace ingot
