// Text that remembers which of its bytes came from users, so that those never become control tokens.
#pragma once

#include <cstddef>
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

}  // namespace ingot
