#include "engine/lookup_drafter.h"

#include <algorithm>
#include <utility>

#include "backend/draw.h"

namespace ingot {

LookupDrafter::LookupDrafter() {
  for (int length = 0; length <= kLongestMatch; ++length)
    by_length_[length] = Acceptance(std::min(0.9F, 0.09F * length));
}

// Takes in the last of `tokens`.
void LookupDrafter::follow(std::span<const Token> tokens) {
  const int end = tokens.size();
  const bool was_right = matched_ > 0 && tokens[source_] == tokens.back();
  matched_ = was_right ? std::min(matched_ + 1, kLongestMatch) : 0;
  ++source_;
  if (end < kShortestMatch) return;
  uint64_t hash = 0;
  for (const Token token : tokens.last(kShortestMatch)) hash = mix_bits(hash + token + 1);
  const int earlier = std::exchange(after_[hash], end);
  int length = 0;
  while (length < std::min(earlier, kLongestMatch) && tokens[earlier - 1 - length] == tokens[end - 1 - length])
    ++length;
  if (length > matched_) std::tie(source_, matched_) = std::pair(earlier, length);
}

std::vector<Token> LookupDrafter::draft(std::span<const Token> tokens, DraftBudget budget) {
  // Every guess is scored, drafted or not. The prompt's are not: it says little about how the answer will go.
  const bool is_answer = seen_ > 0;
  for (; seen_ < tokens.size(); ++seen_) {
    if (is_answer && matched_ > 0) by_length_[matched_].add(tokens[source_] == tokens[seen_]);
    follow(tokens.first(seen_ + 1));
  }

  std::vector<Token> drafts;
  float chance = 1;
  for (int count = 0; matched_ > 0; ++count) {
    chance *= by_length_[std::min(matched_ + count, kLongestMatch)].chance();
    if (!budget.take(chance)) break;
    const size_t index = source_ + count;
    drafts.push_back(index < tokens.size() ? tokens[index] : drafts[index - tokens.size()]);
  }
  return drafts;
}

}  // namespace ingot
