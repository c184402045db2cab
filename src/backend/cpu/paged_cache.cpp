#include "backend/cpu/paged_cache.h"

#include <algorithm>

#include "base/half.h"

namespace ingot::cpu {
namespace {

// Where one token goes in one head of a page.
struct Place {
  std::byte *key_panel, *values;
  const PagedCache::Layout& layout;
  int token, panel_rows;
};

template <typename T>
void store_key_steps(std::span<const T> steps, std::byte* first, const Place& place) {
  T* target = reinterpret_cast<T*>(first) + place.token % place.panel_rows;
  for (size_t step = 0; step < steps.size(); ++step) target[step * place.panel_rows] = steps[step];
}

// `step_size` elements of the value go in each panel.
template <typename T>
void store_value(std::span<const T> value, int step_size, const Place& place) {
  T* target = reinterpret_cast<T*>(place.values) + place.token * step_size;
  for (int first = 0; first < value.size(); first += step_size) {
    std::copy_n(&value[first], std::min<int>(step_size, value.size() - first), target + first * kPageTokens);
  }
}

// Turns a panel of keys, from one of its columns on, into its tokens' part of each panel of values.
template <typename T>
void transpose_columns(const std::byte* keys, int columns, int panel_rows, std::byte* values) {
  for (int first = 0; first < columns; first += panel_rows) {
    const T* source = reinterpret_cast<const T*>(keys) + first * panel_rows;
    T* target = reinterpret_cast<T*>(values) + first * kPageTokens;
    const int count = std::min(panel_rows, columns - first);
    for (int token = 0; token < panel_rows; ++token) {
      for (int i = 0; i < count; ++i) target[token * panel_rows + i] = source[i * panel_rows + token];
    }
  }
}

void store_quantized_key(std::span<const float> key, const Place& place) {
  for (int first = 0; first < key.size(); first += kKeyGroup) {
    std::array<int8_t, kKeyGroup> codes{};
    size_t steps = std::min<size_t>(kKeyGroup, key.size() - first);
    const uint16_t scale = bf16_from_float(quantize_group(place.layout.type, key.subspan(first, steps), codes.data()));
    if (place.layout.type == CacheType::kQ4) {
      steps = divide_up(steps, 2);
      for (size_t step = 0; step < steps; ++step) codes[step] = codes[2 * step] | codes[2 * step + 1] << 4;
    }
    std::byte* group = place.key_panel + place.layout.key_product->panel_bytes(first);
    store_key_steps<uint16_t>({&scale, 1}, group, place);
    store_key_steps<int8_t>({codes.data(), steps}, group + place.panel_rows * sizeof scale, place);
  }
}

void store_quantized_value(std::span<const float> value, float& scale, const Place& place, Workspace& workspace) {
  const size_t padded = round_up(value.size(), place.panel_rows);
  auto* codes = reinterpret_cast<int8_t*>(workspace.codes.reserve(padded));
  std::fill(codes + value.size(), codes + padded, 0);
  scale = quantize_group(place.layout.type, value, codes);
  if (place.layout.type == CacheType::kQ8) return store_value<int8_t>({codes, padded}, place.panel_rows, place);
  const int lanes = place.panel_rows / 2;
  for (size_t first = 0; first < padded; first += place.panel_rows) {
    for (int i = 0; i < lanes; ++i) codes[first / 2 + i] = codes[first + i] | codes[first + lanes + i] << 4;
  }
  store_value<int8_t>({codes, padded / 2}, lanes, place);
}

}  // namespace

PagedCache::PagedCache(const Graph& graph, CacheType type, Machine& machine)
    : type_(type),
      float_product_(machine.product(type == CacheType::kF32 ? kF32 : kF16)),
      quantized_keys_(cache_product(machine.target, type, true)),
      quantized_values_(cache_product(machine.target, type, false)),
      kernels_(machine.kernels),
      tables_(graph.page_table_windows.size()) {
  for (const CacheSlot& slot : graph.caches) {
    Layout layout{.type = type_of_slot(slot, type), .only_keys = holds_only_keys(slot, type)};
    const bool is_quantized = layout.type == CacheType::kQ8 || layout.type == CacheType::kQ4;
    layout.key_product = is_quantized ? quantized_keys_.get() : &float_product_;
    layout.value_product = is_quantized ? quantized_values_.get() : &float_product_;
    layout.key_panel_bytes = layout.key_product->panel_bytes(slot.key_width);
    layout.value_panel_bytes = layout.value_product->panel_bytes(kPageTokens);
    layout.value_panels = divide_up(slot.value_width, panel_rows());
    layout.values = kPageTokens / panel_rows() * layout.key_panel_bytes;
    layout.value_scales = layout.values + (layout.only_keys ? 0 : layout.value_panels * layout.value_panel_bytes);
    layout.size = layout.value_scales + (is_quantized ? kPageTokens * sizeof(float) : 0);
    int64_t& page_bytes = tables_[slot.page_table].page_bytes;
    slots_.push_back({slot.key_width, slot.value_width, slot.page_table, page_bytes, layout});
    page_bytes += slot.heads * layout.size;
  }
}

void PagedCache::begin_step(const Step& step) {
  for (const Run& run : step.runs) {
    for (size_t index = 0; index < tables_.size(); ++index) {
      if (!run.pages[index].empty()) page(index, std::ranges::max(run.pages[index]));
    }
  }
}

std::byte* PagedCache::page(int table, PageId page) {
  auto& [page_bytes, pages] = tables_[table];
  while (page >= std::ssize(pages)) pages.push_back(arena_.allocate(page_bytes));
  return pages[page];
}

void PagedCache::prefetch(SlotId slot, const Run& run, int32_t index, int head) const {
  const int64_t size = layout(slot).key_panel_bytes;
  prefetch_bytes(this->head(slot, run, index, head) + index % kPageTokens / panel_rows() * size, size);
}

const std::byte* PagedCache::values(SlotId slot, const std::byte* head, Range tokens, Workspace& workspace) const {
  const auto& [key_width, value_width, table, offset, layout] = slots_[slot];
  if (!layout.only_keys) return head + layout.values;
  std::byte* values = workspace.codes.reserve(layout.value_panels * layout.value_panel_bytes);
  const auto transpose = layout.type == CacheType::kF32 ? transpose_columns<float> : transpose_columns<uint16_t>;
  const int rows = panel_rows(), first = tokens.begin % kPageTokens;
  for (int panel = first / rows; panel * rows < first + tokens.size(); ++panel) {
    transpose(head + panel * layout.key_panel_bytes + float_product_.panel_bytes(key_width - value_width), value_width,
              rows, values + float_product_.panel_bytes(panel * rows));
  }
  return values;
}

void PagedCache::store(SlotId slot, const Run& run, int32_t index, int head, std::span<const float> key,
                       std::span<const float> value, Workspace& workspace) const {
  const Layout& layout = this->layout(slot);
  std::byte* page = this->head(slot, run, index, head);
  const int token = index % kPageTokens;
  const Place place{page + token / panel_rows() * layout.key_panel_bytes, page + layout.values, layout, token,
                    panel_rows()};
  if (layout.is_quantized()) {
    store_quantized_key(key, place);
    store_quantized_value(value, reinterpret_cast<float*>(page + layout.value_scales)[token], place, workspace);
  } else if (layout.type == CacheType::kF32) {
    store_key_steps(key, place.key_panel, place);
    if (!layout.only_keys) store_value(value, panel_rows(), place);
  } else {
    auto* halves = reinterpret_cast<uint16_t*>(workspace.codes.reserve(2 * std::max(key.size(), value.size())));
    kernels_.narrow_to_f16(key, halves);
    store_key_steps<uint16_t>({halves, key.size()}, place.key_panel, place);
    if (layout.only_keys) return;
    kernels_.narrow_to_f16(value, halves);
    store_value<uint16_t>({halves, value.size()}, panel_rows(), place);
  }
}

}  // namespace ingot::cpu
