#include "backend/cuda/pages.h"

#include <algorithm>

#include "backend/cuda/weights.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

// An allocation takes as long as a token and is rounded up to 2 MB, so pages come several at a time.
constexpr int64_t kSlabBytes = 64 << 20;

}  // namespace

PageLayout::PageLayout(const Graph& graph, CacheType cache_type)
    : type(cache_type), page_bytes(graph.page_table_windows.size()) {
  if (mixes_heads(type)) fail("the cuda device keeps keys and values only as f16 or f32");
  for (const CacheSlot& slot : graph.caches) {
    const int64_t width =
        round_up(slot.key_width, 16) + (holds_only_keys(slot, type) ? 0 : round_up(slot.value_width, 16));
    token_bytes.push_back(slot.heads * width * (type == CacheType::kF32 ? 4 : 2));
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

float* Pages::states(int sequence) {
  return tables_.back().page_bytes == 0 ? nullptr : reinterpret_cast<float*>(address(tables_.size() - 1, sequence));
}

std::byte* Pages::address(int table, PageId page) {
  if (page == kNoPage) return nullptr;
  auto& [page_bytes, slab_pages, slabs] = tables_[table];
  const size_t slab = page / slab_pages;
  if (slab >= slabs.size()) slabs.resize(slab + 1);
  if (slabs[slab].size() == 0)
    slabs[slab] = Memory::on_device(page_bytes * slab_pages, "a longer context or more sequences");
  return slabs[slab].data() + page % slab_pages * page_bytes;
}

}  // namespace ingot::cuda
