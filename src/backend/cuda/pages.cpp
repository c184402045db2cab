#include "backend/cuda/pages.h"

#include <algorithm>

#include "backend/cuda/kernels/arguments.cuh"

namespace ingot::cuda {
namespace {

// An allocation takes as long as a token and is rounded up to 2 MB, so pages come several at a time.
constexpr int64_t kSlabBytes = 64 << 20;

}  // namespace

PageLayout::PageLayout(const Graph& graph, CacheType cache_type)
    : type(cache_type), page_bytes(graph.page_table_windows.size()) {
  for (const CacheSlot& slot : graph.caches) {
    const int64_t width = round_up(slot.key_width, 16) + round_up(slot.value_width, 16);
    token_bytes.push_back(slot.heads * width * (type == CacheType::kF32 ? 4 : 2));
    offsets.push_back(page_bytes[slot.page_table]);
    page_bytes[slot.page_table] += token_bytes.back() * kPageTokens;
  }
}

Pages::Pages(const PageLayout& layout) {
  for (const int64_t bytes : layout.page_bytes) {
    tables_.push_back({.page_bytes = bytes, .slab_pages = std::max<int>(1, kSlabBytes / bytes)});
  }
}

std::byte* Pages::address(int table, PageId page) {
  if (page == kNoPage) return nullptr;
  auto& [page_bytes, slab_pages, slabs] = tables_[table];
  const size_t slab = page / slab_pages;
  if (slab >= slabs.size()) slabs.resize(slab + 1);
  if (slabs[slab].size() == 0) slabs[slab] = Memory::on_device(page_bytes * slab_pages, "more keys and values");
  return slabs[slab].data() + page % slab_pages * page_bytes;
}

}  // namespace ingot::cuda
