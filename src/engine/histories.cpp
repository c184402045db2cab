#include "engine/histories.h"

#include <algorithm>

namespace ingot {

Histories::Histories(Pages pages, int sequences, int idle_limit, bool can_rewind)
    : pages_(std::move(pages)), idle_limit_(idle_limit), can_rewind_(can_rewind) {
  for (int sequence = sequences - 1; sequence >= 0; --sequence) free_sequences_.push_back(sequence);
}

// An idle history that agrees into its last page, which nobody shares, is simply continued. Any other lends full pages.
Histories::Match Histories::match(History& history, std::span<const Token> tokens) const {
  const int agreed = std::min<int>(history.fed, std::ranges::mismatch(tokens, history.tokens).in1 - tokens.begin());
  const int kept_whole = can_rewind_ ? history.fed / kPageTokens * kPageTokens : history.fed;
  const bool takes_over = !history.in_use && agreed >= kept_whole && agreed * 2 >= history.fed;
  const int length = takes_over ? agreed : can_rewind_ ? agreed / kPageTokens * kPageTokens : 0;
  return {&history, pages_.can_resume(history.pages, length) ? length : 0, takes_over};
}

History* Histories::open(std::vector<Token> tokens, uint64_t scope, int reusable) {
  if (free_sequences_.empty() && std::ranges::all_of(histories_, &History::in_use)) return nullptr;
  Match best;
  for (History& history : histories_) {
    const Match found = history.scope == scope ? match(history, std::span(tokens).first(reusable)) : Match{};
    if (found.length > best.length) best = found;
  }
  if (best.takes_over) {
    pages_.truncate(best.history->pages, best.length);
    best.history->tokens = std::move(tokens);
    best.history->fed = best.length;
    best.history->in_use = true;
    return best.history;
  }
  PageList pages = best.length > 0 ? pages_.share(best.history->pages, best.length) : pages_.empty_list();
  if (free_sequences_.empty()) forget_oldest_idle();
  histories_.push_back({free_sequences_.back(), scope, std::move(tokens), best.length, std::move(pages)});
  free_sequences_.pop_back();
  return &histories_.back();
}

bool Histories::reserve(History& history, int end, int spare) {
  pages_.slide(history.pages, history.fed);
  while (!pages_.has_room(history.pages, end, spare)) {
    if (!forget_oldest_idle()) return false;
  }
  pages_.grow(history.pages, end);
  return true;
}

void Histories::retire(History& history) {
  if (history.fed == 0) return forget(history);
  history.in_use = false;
  history.tokens.resize(history.fed);
  pages_.truncate(history.pages, history.fed);
  const auto place = std::ranges::find(histories_, history.sequence, &History::sequence);
  histories_.splice(histories_.end(), histories_, place);
  if (std::ranges::count(histories_, false, &History::in_use) > idle_limit_) forget_oldest_idle();
}

void Histories::forget(History& history) {
  pages_.truncate(history.pages, 0);
  free_sequences_.push_back(history.sequence);
  histories_.erase(std::ranges::find(histories_, history.sequence, &History::sequence));
}

void Histories::forget_idle() {
  while (forget_oldest_idle()) continue;
}

bool Histories::forget_oldest_idle() {
  const auto oldest = std::ranges::find(histories_, false, &History::in_use);
  if (oldest == histories_.end()) return false;
  forget(*oldest);
  return true;
}

}  // namespace ingot
