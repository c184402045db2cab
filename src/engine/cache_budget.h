// What a context costs in keys and values, and how a budget of bytes is shared among the page tables.
#pragma once

#include <vector>

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot {

class CacheBudget {
 public:
  CacheBudget(const Graph& graph, CacheType type, int step_rows);

  // For one sequence of this many tokens.
  int64_t bytes(int context) const;
  // The longest sequence, up to `most`, that fits. It may be 0.
  int longest_context(int64_t budget, int most) const;
  // For each page table, its share of the budget in pages: at least what one whole context needs.
  std::vector<int> page_limits(int64_t budget, int context) const;

 private:
  int pages(size_t table, int context) const;

  std::vector<int> windows_;
  std::vector<int64_t> page_bytes_;
  int step_rows_;
};

}  // namespace ingot
