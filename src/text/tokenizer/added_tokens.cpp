#include "text/tokenizer/added_tokens.h"

#include "text/unicode.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(read_utf8_backwards(text, begin))) ||
         (end < text.size() && is_word_character(read_utf8(text, end)));
}

}  // namespace

void AddedTokenFinder::add(std::string_view spelling, Token token, AddedToken options, bool needs_trust) {
  spellings_.set(spelling, static_cast<int32_t>(entries_.size()));
  entries_.push_back({.token = token, .options = options, .needs_trust = needs_trust});
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::find(std::string_view text, size_t from,
                                                              const IsTrusted& is_trusted) const {
  if (empty()) return std::nullopt;
  for (size_t begin = from; begin < text.size(); ++begin) {
    Trie::Prefix longest;
    spellings_.for_each_prefix(text.substr(begin), [&](Trie::Prefix prefix) {
      const Entry& entry = entries_[prefix.value];
      if (entry.needs_trust && !is_trusted(begin, begin + prefix.length)) return;
      if (entry.options.single_word && touches_word(text, begin, begin + prefix.length)) return;
      longest = prefix;
    });
    if (longest.length == 0) continue;
    const Entry& entry = entries_[longest.value];
    const size_t end = begin + longest.length;
    const size_t before = entry.options.lstrip ? trailing_white_space(text.substr(from, begin - from)) : 0;
    const size_t after = entry.options.rstrip ? leading_white_space(text.substr(end)) : 0;
    return Match{
        .token = entry.token, .begin = begin, .end = end, .text_ends = begin - before, .text_resumes = end + after};
  }
  return std::nullopt;
}

}  // namespace ingot::tokenizer
