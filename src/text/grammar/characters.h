// Sets of Unicode characters, and the bytes that spell one of them.
#pragma once

#include <utility>
#include <vector>

#include "text/grammar/form.h"

namespace ingot::grammar {

enum class Spelling {
  kUtf8,
  // As between JSON's quotes, escaped only where it must be. With one spelling a string, excluding a spelling excludes
  // the string.
  kJsonString,
};

class CharacterSet {
 public:
  using Range = std::pair<char32_t, char32_t>;  // both ends are in it
  static constexpr char32_t kLast = 0x10FFFF;

  CharacterSet(std::initializer_list<Range> ranges = {}) : ranges_(ranges) {}
  static CharacterSet all() { return {{0, kLast}}; }

  void add(char32_t first, char32_t last) { ranges_.emplace_back(first, last); }
  void add(const CharacterSet& other) { ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end()); }
  CharacterSet complement() const;
  CharacterSet without(const CharacterSet& other) const;
  bool contains(char32_t character) const;

  FormPointer form(Spelling spelling) const;

 private:
  std::vector<Range> ranges_;
};

// Most of any vocabulary is tokens of plain characters, which any JSON string and the pattern `.` accept.
bool is_plain(char32_t character);

}  // namespace ingot::grammar
