#include "engine/histories.h"

#include <algorithm>

namespace ingot {

Histories::Histories(Pages pages, int sequences, int idle_limit, CopyStates copy_states)
    : pages_(std::move(pages)), idle_limit_(idle_limit), copy_states_(std::move(copy_states)) {
  for (int sequence = sequences - 1; sequence >= 0; --sequence) free_sequences_.push_back(sequence);
}

// An idle history that agrees into its last page, which nobody shares, is simply continued. Any other lends full pages.
Histories::Match Histories::match(History& history, std::span<const Token> tokens) const {
  const int agreed = std::min<int>(history.fed, std::ranges::mismatch(tokens, history.tokens).in1 - tokens.begin());
  const int in_full_pages = history.fed / kPageTokens * kPageTokens;
  if (copy_states_) {
    if (history.in_use || agreed < history.fed) return {};
    return {&history, agreed, agreed > in_full_pages || free_sequences_.empty()};
  }
  const bool takes_over = !history.in_use && agreed >= in_full_pages && agreed * 2 >= history.fed;
  const int length = takes_over ? agreed : agreed / kPageTokens * kPageTokens;
  return {&history, pages_.can_resume(history.pages, length) ? length : 0, takes_over};
}

History* Histories::open(std::vector<Token> tokens, const Scope& scope, int reusable) {
  if (!has_sequence()) return nullptr;
  Match best;
  for (History& history : histories_) {
    const Match found = history.scope == scope ? match(history, std::span(tokens).first(reusable)) : Match{};
    if (found.length > best.length) best = found;
  }
  if (!best.takes_over) return branch(best.history, best.length, std::move(tokens), scope);
  pages_.truncate(best.history->pages, best.length);
  best.history->tokens = std::move(tokens);
  best.history->fed = best.length;
  best.history->in_use = true;
  return best.history;
}

History* Histories::branch(const History* parent, int length, std::vector<Token> tokens, const Scope& scope) {
  PageList pages = parent != nullptr ? pages_.share(parent->pages, length) : pages_.empty_list();
  if (free_sequences_.empty()) forget_oldest_idle();
  const int sequence = free_sequences_.back();
  free_sequences_.pop_back();
  if (copy_states_ && parent != nullptr) copy_states_(parent->sequence, sequence);
  return &histories_.emplace_back(History{sequence, scope, std::move(tokens), length, std::move(pages)});
}

bool Histories::has_sequence() const {
  return !free_sequences_.empty() || !std::ranges::all_of(histories_, &History::in_use);
}

// A chat's next turn may render the opening of the answer differently, so the snapshot stops short of that.
int Histories::snapshot_point(int prompt_length) const {
  constexpr int kAnswerOpening = 12;
  if (!copy_states_ || idle_limit_ == 0) return 0;
  return std::max(0, prompt_length - kAnswerOpening) / kPageTokens * kPageTokens;
}

void Histories::snapshot(const History& history) {
  if (has_sequence()) retire(*branch(&history, history.fed, history.tokens, history.scope));
}

bool Histories::reserve(History& history, int end, int spare) {
  pages_.slide(history.pages, history.fed);
  pages_.truncate(history.pages, end);  // wrong drafts may have taken more
  while (!pages_.has_room(history.pages, end, spare)) {
    if (!forget_oldest_idle()) return false;
  }
  pages_.grow(history.pages, end);
  return true;
}

void Histories::retire(History& history) {
  // A row in flight may have a token that nobody will now collect, and so is undone.
  if (history.fed > history.tokens.size()) history.fed = copy_states_ ? 0 : history.tokens.size();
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
