// Attention, and the paged cache that it reads.
#pragma once

#include "backend/backend.h"
#include "backend/reference/matrix.h"

namespace ingot::reference {

class Cache {
 public:
  Cache(const CacheSlot& slot, CacheType type) : slot_(slot), type_(type) {}

  const CacheSlot& slot() const { return slot_; }
  void store(const Run& run, int32_t index, std::span<const float> keys, std::span<const float> values);
  std::span<const float> key(const Run& run, int32_t index, int head) const;
  std::span<const float> value(const Run& run, int32_t index, int head) const;

 private:
  struct Page {
    Matrix keys, values;  // [kPageTokens, heads * width], rounded to the cache's type
  };

  PageId page_id(const Run& run, int32_t index) const { return run.pages[slot_.page_table][index / kPageTokens]; }

  CacheSlot slot_;
  CacheType type_;
  std::vector<Page> pages_;
};

void apply(const Attention& op, const Call& call, std::span<Cache> caches);

}  // namespace ingot::reference
