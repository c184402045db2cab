// Pages of keys and values. A page holds kPageTokens tokens of every layer in its page table.
// All of a sequence's recurrent states are one more kind of page.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/driver.h"
#include "graph/graph.h"

namespace ingot::cuda {

// See kernels/cache.cuh for a layer's part.
struct PageLayout {
  PageLayout(const Graph& graph, CacheType cache_type);

  // Codes come in whole groups.
  int head_padding() const { return mixes_heads(type) ? kKeyGroup : 16; }

  CacheType type;
  std::vector<int64_t> token_bytes;    // by slot
  std::vector<int64_t> offsets;        // by slot
  std::vector<int64_t> page_bytes;     // by page table
  std::vector<int64_t> state_offsets;  // by state, in floats
  int64_t state_bytes = 0;             // of a sequence
};

class Pages {
 public:
  explicit Pages(const PageLayout& layout);

  // Allocates a page when it is first named. Null for kNoPage.
  std::byte* address(int table, PageId page);
  // Likewise. Null for a graph that has none.
  float* states(int sequence);

 private:
  struct Table {
    int64_t page_bytes;
    int slab_pages;
    std::vector<Memory> slabs;
  };

  std::vector<Table> tables_;  // the last is of states
};

}  // namespace ingot::cuda
