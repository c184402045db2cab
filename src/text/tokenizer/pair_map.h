// A flat hash table keyed by two integers: the merges of BPE, and the edges of a trie.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace ingot::tokenizer {

// Keys and values are never negative.
class PairMap {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit PairMap(size_t expected = 0) : slots_(std::bit_ceil(std::max<size_t>(2 * expected, 16))) {}

  int32_t find(int32_t first, int32_t second) const { return slots_[position(first, second)].value; }

  void set(int32_t first, int32_t second, int32_t value) {
    if (2 * ++count_ > slots_.size()) grow();
    slots_[position(first, second)] = {first, second, value};
  }

 private:
  struct Slot {
    int32_t first = 0;
    int32_t second = 0;
    int32_t value = kAbsent;
  };

  // Where the pair is, or would go.
  size_t position(int32_t first, int32_t second) const {
    const uint64_t key = static_cast<uint64_t>(first) << 32 | static_cast<uint32_t>(second);
    const size_t mask = slots_.size() - 1;
    for (size_t i = (key * 0x9E3779B97F4A7C15U) >> std::countl_zero(uint64_t{mask});; i = (i + 1) & mask) {
      const Slot& slot = slots_[i];
      if (slot.value == kAbsent || (slot.first == first && slot.second == second)) return i;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.value != kAbsent) slots_[position(slot.first, slot.second)] = slot;
    }
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace ingot::tokenizer
