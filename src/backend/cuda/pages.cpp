#include "backend/cuda/pages.h"

#include <algorithm>

#include "backend/cuda/weights.h"

namespace ingot::cuda {
namespace {

// An allocation takes as long as a token and is rounded up to 2 MB, so pages come several at a time.
constexpr int64_t kSlabBytes = 64 << 20;

int padded_head_bytes(CacheSlot slot, CacheType type, int padding) {
  slot.key_width = round_up(slot.key_width, padding);
  slot.value_width = round_up(slot.value_width, padding);
  // Here a value's scale takes two bytes, and not four.
  return head_bytes(slot, type) - (mixes_heads(type_of_slot(slot, type)) ? 2 : 0);
}

}  // namespace

PageLayout::PageLayout(const Graph& graph, CacheType cache_type)
    : type(cache_type), page_bytes(graph.page_table_windows.size()) {
  for (const CacheSlot& slot : graph.caches) {
    token_bytes.push_back(int64_t{slot.heads} * padded_head_bytes(slot, type, head_padding()));
    offsets.push_back(page_bytes[slot.page_table]);
    page_bytes[slot.page_table] += token_bytes.back() * kPageTokens;
  }
  std::vector<int64_t> sizes = graph.states;
  for (const Node& node : graph.nodes) {
    const auto* rule = std::get_if<DeltaRule>(&node.op);
    if (rule != nullptr)
      sizes[rule->state] = int64_t{rule->value_heads} * rule->value_width * round_up(rule->key_width, 32);
  }
  for (const int64_t size : sizes) {
    state_offsets.push_back(state_bytes / sizeof(float));
    state_bytes += aligned(size * sizeof(float));
  }
}

Pages::Pages(const PageLayout& layout) {
  const auto add = [&](int64_t bytes) {
    tables_.push_back({.page_bytes = bytes, .slab_pages = std::max<int>(1, kSlabBytes / std::max<int64_t>(1, bytes))});
  };
  std::ranges::for_each(layout.page_bytes, add);
  add(layout.state_bytes);
}

float* Pages::states(int sequence) { return reinterpret_cast<float*>(address(tables_.size() - 1, sequence)); }

std::byte* Pages::address(int table, PageId page) {
  if (page == kNoPage || tables_[table].page_bytes == 0) return nullptr;
  auto& [page_bytes, slab_pages, slabs] = tables_[table];
  const size_t slab = page / slab_pages;
  if (slab >= slabs.size()) slabs.resize(slab + 1);
  if (slabs[slab].size() == 0)
    slabs[slab] = Memory::on_device(page_bytes * slab_pages, "a longer context or more sequences");
  return slabs[slab].data() + page % slab_pages * page_bytes;
}

}  // namespace ingot::cuda
