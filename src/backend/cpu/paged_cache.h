// Keys and values, in pages that are laid out as packed matrices, so that attention is two float products.
//
// One head of a page is its keys, with a row for each token, and then its values, with a column for each token, and
// then any scales of those values. So vector lanes are tokens when scoring, and columns of the output when summing
// values.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/machine.h"
#include "backend/cpu/matrix.h"
#include "graph/graph.h"

namespace ingot::cpu {

class PagedCache {
 public:
  // Of one head of one page.
  struct Layout {
    CacheType type;
    const Multiplier *key_product, *value_product;
    int64_t key_panel_bytes, value_panel_bytes;
    int value_panels;
    int64_t values, value_scales;  // where they start
    int64_t size;
    bool only_keys;  // see holds_only_keys

    bool is_quantized() const { return value_scales < size; }
  };

  PagedCache(const Graph& graph, CacheType type, Machine& machine);

  bool mixes_heads() const { return ingot::mixes_heads(type_); }
  // These are the same for every slot.
  int panel_rows() const { return float_product_.panel_rows(); }
  const InputFormat& query_format() const { return float_product_.input(); }
  const Layout& layout(SlotId slot) const { return slots_[slot].layout; }

  // Allocates the pages that the step is the first to name.
  void begin_step(const Step& step);
  // Likewise.
  std::byte* page(int table, PageId page);
  int64_t page_bytes(int table) const { return tables_[table].page_bytes; }

  // The head's part of the page that holds a cache index of the run.
  std::byte* head(SlotId slot, const Run& run, int32_t index, int head) const {
    const Slot& place = slots_[slot];
    const PageId page = run.pages[place.table][index / kPageTokens];
    return tables_[place.table].pages[page] + place.offset + head * place.layout.size;
  }

  // What storing at `index` will write: a key touches most lines of its panel.
  void prefetch(SlotId slot, const Run& run, int32_t index, int head) const;
  // Takes heads that are already mixed, if the cache mixes them.
  void store(SlotId slot, const Run& run, int32_t index, int head, std::span<const float> key,
             std::span<const float> value, Workspace& workspace) const;
  // The values of some of a page's tokens. A slot that holds only keys lays them out in the workspace's `codes`.
  const std::byte* values(SlotId slot, const std::byte* head, Range tokens, Workspace& workspace) const;

 private:
  struct Slot {
    int key_width, value_width;
    int table;
    int64_t offset;  // in a page of the table
    Layout layout;
  };
  // A page holds every slot of its table, so it is large enough for huge pages.
  struct Table {
    int64_t page_bytes = 0;
    std::vector<std::byte*> pages;
  };

  CacheType type_;
  const Product& float_product_;
  std::unique_ptr<Multiplier> quantized_keys_, quantized_values_;
  const RowKernels& kernels_;
  std::vector<Slot> slots_;
  std::vector<Table> tables_;
  Arena arena_;
};

}  // namespace ingot::cpu
