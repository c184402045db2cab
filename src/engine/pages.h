// Who holds which pages. This is bookkeeping alone: the keys and values are the backend's.
#pragma once

#include <vector>

#include "backend/step.h"

namespace ingot {

// One sequence's pages: [page table][cache index / kPageTokens].
using PageList = std::vector<std::vector<PageId>>;

// Only full pages are ever shared, so a page that is being written has one holder.
class Pages {
 public:
  Pages(const std::vector<int>& windows, const std::vector<int>& limits);

  int tables() const { return tables_.size(); }
  bool slides() const;
  // The first page of a table that a row at `start` sees.
  int first_visible_page(int table, int start) const { return tables_[table].first_visible_page(start); }
  // A list that holds no page, and has passed those that no row from `start` on can see.
  PageList empty_list(int start = 0) const;

  // Whether `list` can grow to `end` rows, and leave `spare` pages free in each table.
  bool has_room(const PageList& list, int end, int spare = 0) const;
  void grow(PageList& list, int end);
  // Frees the pages that no row from `start` on can see.
  void slide(PageList& list, int start);
  // Frees the pages that hold only rows from `length` on.
  void truncate(PageList& list, int length);

  // Whether `list` still has every page that a row at `start` sees.
  bool can_resume(const PageList& list, int start) const;
  // Another hold on the first `length` rows, a multiple of kPageTokens.
  PageList share(const PageList& list, int length);

 private:
  struct Table {
    int window = 0;
    int limit = 0;
    std::vector<int> holders;  // by page
    std::vector<PageId> free;

    int first_visible_page(int start) const;
    void release(PageId& page);
  };

  std::vector<Table> tables_;
};

}  // namespace ingot
