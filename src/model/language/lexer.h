// Cuts a model document into words. Indentation becomes words too; inside brackets, lines do not count.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::language {

struct Word {
  enum class Kind { kName, kNumber, kString, kSymbol, kNewline, kIndent, kDedent, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;  // keywords are symbols; for the last four kinds, a description
  int line = 0;
};

// Errors begin with "`file`:line".
std::vector<Word> read_words(std::string_view text, std::string_view file);

}  // namespace ingot::language
