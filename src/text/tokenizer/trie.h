// Finds which of many strings begin a text.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/pair_map.h"

namespace ingot::tokenizer {

class Trie {
 public:
  struct Prefix {
    size_t length = 0;
    int32_t value = PairMap::kAbsent;
  };

  explicit Trie(size_t expected_keys = 0) : edges_(2 * expected_keys) {}

  bool empty() const { return first_bytes_.none(); }

  // An empty key is never found. `value` is not negative.
  void set(std::string_view key, int32_t value) {
    if (key.empty()) return;
    first_bytes_[key[0] & 0xFF] = true;
    int32_t node = 0;
    for (const char byte : key) {
      int32_t child = edges_.find(node, byte & 0xFF);
      if (child == PairMap::kAbsent) {
        child = static_cast<int32_t>(values_.size());
        values_.push_back(PairMap::kAbsent);
        edges_.set(node, byte & 0xFF, child);
      }
      node = child;
    }
    values_[node] = value;
  }

  // Shortest first.
  template <typename Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    if (text.empty() || !first_bytes_[text[0] & 0xFF]) return;
    int32_t node = 0;
    for (size_t length = 1; length <= text.size(); ++length) {
      node = edges_.find(node, text[length - 1] & 0xFF);
      if (node == PairMap::kAbsent) return;
      if (values_[node] != PairMap::kAbsent) visit(Prefix{length, values_[node]});
    }
  }

  // Its length is 0 if there is none.
  Prefix longest_prefix(std::string_view text) const {
    Prefix longest;
    for_each_prefix(text, [&](Prefix prefix) { longest = prefix; });
    return longest;
  }

 private:
  std::bitset<256> first_bytes_;
  PairMap edges_;                                  // node, byte -> node
  std::vector<int32_t> values_{PairMap::kAbsent};  // by node; the root is 0
};

}  // namespace ingot::tokenizer
