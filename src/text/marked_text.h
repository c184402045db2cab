// Text that remembers which of its bytes came from users, so that those never become control tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace ingot {

struct MarkedText {
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };

  std::string text;
  std::vector<Range> untrusted;  // in order, and not overlapping
};

// Those of the ranges that reach into the bytes from `begin` to `end`.
inline std::span<const MarkedText::Range> ranges_between(std::span<const MarkedText::Range> ranges, size_t begin,
                                                         size_t end) {
  const auto first = std::ranges::upper_bound(ranges, begin, {}, &MarkedText::Range::end);
  return {first, std::ranges::lower_bound(first, ranges.end(), end, {}, &MarkedText::Range::begin)};
}

inline bool is_trusted_between(std::span<const MarkedText::Range> untrusted, size_t begin, size_t end) {
  return std::ranges::all_of(ranges_between(untrusted, begin, end),
                             [](const MarkedText::Range& range) { return range.begin == range.end; });
}

}  // namespace ingot
