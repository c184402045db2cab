#include "text/tokenizer/pre_tokenizers.h"

#include <utility>

#include "base/format.h"
#include "text/tokenizer/byte_spellings.h"
#include "text/tokenizer/normalizers.h"

namespace ingot::tokenizer {
namespace {

// Gathers into words the stretches that make up a fragment, each of which is a delimiter or not.
class Splitter {
 public:
  Splitter(Fragment fragment, SplitBehavior behavior, const OnWord& on_word)
      : fragment_(fragment), behavior_(behavior), on_word_(on_word) {}

  size_t position() const { return end_; }

  void add_stretch(size_t end, bool is_delimiter) {
    if (!joins_word(is_delimiter)) end_word();
    end_ = end;
    after_delimiter_ = is_delimiter;
    if (is_delimiter && behavior_ == SplitBehavior::kRemoved) begin_ = end;
  }

  void end_word() {
    if (begin_ < end_) on_word_(fragment_.slice(begin_, end_));
    begin_ = end_;
  }

 private:
  bool joins_word(bool is_delimiter) const {
    switch (behavior_) {
      case SplitBehavior::kMergedWithPrevious: return is_delimiter && !after_delimiter_;
      case SplitBehavior::kMergedWithNext: return !is_delimiter && after_delimiter_;
      case SplitBehavior::kContiguous: return is_delimiter == after_delimiter_;
      default: return false;
    }
  }

  Fragment fragment_;
  SplitBehavior behavior_;
  const OnWord& on_word_;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool after_delimiter_ = false;
};

}  // namespace

PreTokenizer split(Regex pattern, SplitBehavior behavior, bool invert) {
  return [pattern = std::move(pattern), behavior, invert](Fragment fragment, const OnWord& on_word) {
    Splitter splitter(fragment, behavior, on_word);
    pattern.for_each_match(fragment.text, [&](size_t begin, size_t end) {
      if (splitter.position() < begin) splitter.add_stretch(begin, invert);
      splitter.add_stretch(end, !invert);
    });
    if (splitter.position() < fragment.text.size()) splitter.add_stretch(fragment.text.size(), invert);
    splitter.end_word();
  };
}

PreTokenizer bert_words() {
  return split(Regex(formatted(R"({0}|[^\s{0}]+)", kPunctuation)), SplitBehavior::kRemoved, true);
}

PreTokenizer ensure_prefix(std::string prefix, bool only_at_input_start) {
  return [prefix = std::move(prefix), only_at_input_start](Fragment word, const OnWord& on_word) {
    if (word.text.starts_with(prefix) || (only_at_input_start && !word.starts_input)) return on_word(word);
    on_word({std::string(prefix).append(word.text), word.starts_input});
  };
}

PreTokenizer replace_spaces(std::string replacement) {
  return [replacement = std::move(replacement)](Fragment word, const OnWord& on_word) {
    on_word({replaced(word.text, " ", replacement), word.starts_input});
  };
}

PreTokenizer byte_level() {
  return [](Fragment word, const OnWord& on_word) { on_word({to_byte_level(word.text), word.starts_input}); };
}

}  // namespace ingot::tokenizer
