#include "engine/pages.h"

#include <algorithm>
#include <bit>

namespace ingot {
namespace {

int pages_for(int tokens) { return (int64_t{tokens} + kPageTokens - 1) / kPageTokens; }

}  // namespace

int Pages::Table::first_visible_page(int start) const {
  return window == 0 ? 0 : std::max(0, start - window + 1) / kPageTokens;
}

void Pages::Table::release(PageId& page) {
  if (page != kNoPage && --holders[page] == 0) free.push_back(page);
  page = kNoPage;
}

Pages::Pages(const std::vector<int>& windows, const std::vector<int>& limits) {
  for (size_t table = 0; table < windows.size(); ++table) tables_.push_back({windows[table], limits[table]});
}

bool Pages::slides() const {
  return std::ranges::any_of(tables_, [](const Table& table) { return table.window > 0; });
}

PageList Pages::empty_list(int start) const {
  PageList list;
  for (const Table& table : tables_) list.emplace_back(table.first_visible_page(start), kNoPage);
  return list;
}

bool Pages::has_room(const PageList& list, int end, int spare) const {
  for (size_t index = 0; index < tables_.size(); ++index) {
    const Table& table = tables_[index];
    const int available = table.limit - table.holders.size() + table.free.size();
    if (pages_for(end) - static_cast<int>(list[index].size()) + spare > available) return false;
  }
  return true;
}

void Pages::grow(PageList& list, int end) {
  for (size_t index = 0; index < tables_.size(); ++index) {
    Table& table = tables_[index];
    while (list[index].size() < pages_for(end)) {
      if (table.free.empty()) {
        table.free.reserve(std::bit_ceil(table.holders.size() + 1));  // so that freeing a page never allocates
        table.holders.push_back(0);
        table.free.push_back(table.holders.size() - 1);
      }
      list[index].push_back(table.free.back());
      table.holders[table.free.back()] = 1;
      table.free.pop_back();
    }
  }
}

void Pages::slide(PageList& list, int start) {
  for (size_t index = 0; index < tables_.size(); ++index) {
    Table& table = tables_[index];
    for (int page = table.first_visible_page(start) - 1; page >= 0 && list[index][page] != kNoPage; --page) {
      table.release(list[index][page]);
    }
  }
}

void Pages::truncate(PageList& list, int length) {
  for (size_t index = 0; index < tables_.size(); ++index) {
    for (; list[index].size() > pages_for(length); list[index].pop_back()) tables_[index].release(list[index].back());
  }
}

bool Pages::can_resume(const PageList& list, int start) const {
  for (size_t index = 0; index < tables_.size(); ++index) {
    const int first = tables_[index].first_visible_page(start);
    if (first < pages_for(start) && list[index][first] == kNoPage) return false;
  }
  return true;
}

PageList Pages::share(const PageList& list, int length) {
  PageList shared = empty_list();
  for (size_t index = 0; index < tables_.size(); ++index) {
    shared[index].assign(list[index].begin(), list[index].begin() + length / kPageTokens);
  }
  for (size_t index = 0; index < tables_.size(); ++index) {
    for (const PageId page : shared[index]) {
      if (page != kNoPage) ++tables_[index].holders[page];
    }
  }
  return shared;
}

}  // namespace ingot
