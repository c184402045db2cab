#include "engine/lookup_drafter.h"

#include <algorithm>
#include <utility>

#include "backend/draw.h"

namespace ingot {
namespace {

// What an extra row costs on a CPU, as a share of a step, with a margin.
constexpr float kRowCost = 0.35F;
// A record starts with this many imagined tries, and older ones fade so that it holds about kMemory.
constexpr float kPriorTries = 4, kMemory = 30;

}  // namespace

LookupDrafter::LookupDrafter() {
  for (int length = 0; length <= kLongestMatch; ++length) {
    records_[length] = {kPriorTries * std::min(0.9F, 0.09F * length), kPriorTries};
  }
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

std::vector<Token> LookupDrafter::draft(std::span<const Token> tokens, int most) {
  // Every guess is scored, drafted or not. The prompt's are not: it says little about how the answer will go.
  const bool is_answer = seen_ > 0;
  for (; seen_ < tokens.size(); ++seen_) {
    if (is_answer && matched_ > 0) {
      Record& record = records_[matched_];
      record.right = record.right * (1 - 1 / kMemory) + (tokens[source_] == tokens[seen_] ? 1 : 0);
      record.tries = record.tries * (1 - 1 / kMemory) + 1;
    }
    follow(tokens.first(seen_ + 1));
  }

  std::vector<Token> drafts;
  float chance = 1;
  for (int count = 0; count < most && matched_ > 0; ++count) {
    const Record& record = records_[std::min(matched_ + count, kLongestMatch)];
    chance *= record.right / record.tries;
    if (chance < kRowCost) break;
    const size_t index = source_ + count;
    drafts.push_back(index < tokens.size() ? tokens[index] : drafts[index - tokens.size()]);
  }
  return drafts;
}

}  // namespace ingot
