#include "backend/cpu/paged_cache.h"

#include <algorithm>

namespace ingot::cpu {
namespace {

template <typename T>
void store_token(std::span<const T> key, std::span<const T> value, int token, int panel_rows, T* keys, T* values) {
  keys += token / panel_rows * panel_rows * key.size() + token % panel_rows;
  for (size_t column = 0; column < key.size(); ++column) keys[column * panel_rows] = key[column];
  for (int first = 0; first < value.size(); first += panel_rows) {
    std::copy_n(&value[first], std::min<int>(panel_rows, value.size() - first),
                values + first * kPageTokens + token * panel_rows);
  }
}

}  // namespace

PagedCache::PagedCache(const Graph& graph, CacheType type, Machine& machine)
    : type_(type),
      product_(machine.product(type == CacheType::kF16 ? kF16 : kF32)),
      kernels_(machine.kernels),
      tables_(graph.page_table_windows.size()) {
  for (const CacheSlot& slot : graph.caches) {
    Layout layout{.key_panel_bytes = product_.panel_bytes(slot.key_width),
                  .value_panel_bytes = product_.panel_bytes(kPageTokens),
                  .value_panels = divide_up(slot.value_width, product_.panel_rows())};
    layout.values = kPageTokens / product_.panel_rows() * layout.key_panel_bytes;
    layout.size = layout.values + layout.value_panels * layout.value_panel_bytes;
    int64_t& page_bytes = tables_[slot.page_table].page_bytes;
    slots_.push_back({slot.page_table, page_bytes, layout});
    page_bytes += slot.heads * layout.size;
  }
}

void PagedCache::begin_step(const Step& step) {
  for (const Run& run : step.runs) {
    for (size_t index = 0; index < tables_.size(); ++index) {
      Table& table = tables_[index];
      for (const PageId page : run.pages[index]) {
        while (page >= std::ssize(table.pages)) table.pages.push_back(arena_.allocate(table.page_bytes));
      }
    }
  }
}

void PagedCache::prefetch(SlotId slot, const Run& run, int32_t index, int head) const {
  const int64_t size = layout(slot).key_panel_bytes;
  prefetch_bytes(this->head(slot, run, index, head) + index % kPageTokens / product_.panel_rows() * size, size);
}

void PagedCache::store(SlotId slot, const Run& run, int32_t index, int head, std::span<const float> key,
                       std::span<const float> value, Workspace& workspace) const {
  std::byte *keys = this->head(slot, run, index, head), *values = keys + layout(slot).values;
  const auto store_as = [&]<typename T>(const T* narrow_key, const T* narrow_value) {
    store_token<T>({narrow_key, key.size()}, {narrow_value, value.size()}, index % kPageTokens, product_.panel_rows(),
                   reinterpret_cast<T*>(keys), reinterpret_cast<T*>(values));
  };
  if (type_ == CacheType::kF32) return store_as(key.data(), value.data());
  uint16_t* halves = workspace.halves.reserve(key.size() + value.size());
  kernels_.narrow_to_f16(key, halves);
  kernels_.narrow_to_f16(value, halves + key.size());
  store_as(halves, halves + key.size());
}

}  // namespace ingot::cpu
