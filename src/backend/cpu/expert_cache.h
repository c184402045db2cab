// The packed experts that are in memory, when not all can be. The least recently used makes way.
#pragma once

#include <list>
#include <map>
#include <utility>

#include "backend/cpu/memory.h"

namespace ingot::cpu {

class ExpertCache {
 public:
  using Key = std::pair<int, int>;  // a weight, and a matrix of its stack

  void set_capacity(int64_t bytes) { room_ = bytes; }

  // Null if it is not here. Safe on many threads, while none calls the others.
  std::byte* find(Key key) const {
    const auto found = places_.find(key);
    return found == places_.end() ? nullptr : found->second->memory.data();
  }

  // What is touched or added after this call stays at least until the next.
  void begin_use() { ++use_; }

  bool touch(Key key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return false;
    found->second->use = use_;
    entries_.splice(entries_.end(), entries_, found->second);
    return true;
  }

  // Returns whether there was room. The memory may hold anything.
  bool add(Key key, int64_t bytes, bool evicts) {
    bytes = touched_bytes(bytes);
    Mapping memory;
    while (room_ < bytes) {
      if (!evicts || entries_.empty() || entries_.front().use == use_) return false;
      memory = remove(entries_.front().key);
    }
    if (memory.size() != bytes) memory = Mapping(bytes);
    room_ -= bytes;
    places_[key] = entries_.insert(entries_.end(), {key, use_, std::move(memory)});
    return true;
  }

  Mapping remove(Key key) {
    const auto entry = places_.extract(key).mapped();
    Mapping memory = std::move(entry->memory);
    entries_.erase(entry);
    room_ += memory.size();
    return memory;
  }

 private:
  struct Entry {
    Key key;
    int64_t use;
    Mapping memory;
  };

  int64_t room_ = 0, use_ = 0;
  std::list<Entry> entries_;  // the least recently used first
  std::map<Key, std::list<Entry>::iterator> places_;
};

}  // namespace ingot::cpu
