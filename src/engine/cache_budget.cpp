#include "engine/cache_budget.h"

#include <algorithm>
#include <ranges>

namespace ingot {

CacheBudget::CacheBudget(const Graph& graph, CacheType type, int step_rows)
    : windows_(graph.page_table_windows), page_bytes_(windows_.size()), step_rows_(step_rows) {
  for (const CacheSlot& slot : graph.caches) {
    page_bytes_[slot.page_table] += int64_t{kPageTokens} * slot.heads * head_bytes(slot, type);
  }
}

// A sliding table holds its window and one step, which may begin partway through a page.
int CacheBudget::pages(size_t table, int context) const {
  const int64_t held = windows_[table] == 0 ? context : int64_t{windows_[table]} + step_rows_ + kPageTokens;
  return (std::min<int64_t>(context, held) + kPageTokens - 1) / kPageTokens;
}

int64_t CacheBudget::bytes(int context) const {
  int64_t total = 0;
  for (size_t table = 0; table < windows_.size(); ++table) total += pages(table, context) * page_bytes_[table];
  return total;
}

int CacheBudget::longest_context(int64_t budget, int most) const {
  const auto shorter = std::views::iota(0, most);
  return std::ranges::partition_point(shorter, [&](int tokens) { return bytes(tokens + 1) <= budget; }) -
         shorter.begin();
}

std::vector<int> CacheBudget::page_limits(int64_t budget, int context) const {
  constexpr double kMostPages = 1 << 30;
  std::vector<int> limits(windows_.size());
  for (size_t table = 0; table < limits.size(); ++table) {
    const double contexts = std::max(1.0, static_cast<double>(budget) / static_cast<double>(bytes(context)));
    limits[table] = static_cast<int>(std::min(pages(table, context) * contexts, kMostPages));
  }
  return limits;
}

}  // namespace ingot
