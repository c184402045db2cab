#include "engine/histories.h"

#include <algorithm>
#include <utility>

#include "engine/cold_histories.h"

namespace ingot {
namespace {

int in_full_pages(int tokens) { return tokens / kPageTokens * kPageTokens; }

int agreement(const History& history, std::span<const Token> tokens) {
  return std::ranges::mismatch(tokens, history.tokens).in1 - tokens.begin();
}

}  // namespace

Histories::Histories(Backend& backend, Pages pages, Limits limits, std::shared_ptr<ColdHistories> cold)
    : backend_(&backend), pages_(std::move(pages)), limits_(limits), cold_(std::move(cold)) {
  for (int sequence = limits.sequences - 1; sequence >= 0; --sequence) free_sequences_.push_back(sequence);
}

// An idle history that agrees into its last page, which nobody shares, is simply continued. Any other lends full pages.
Histories::Match Histories::match(History& history, std::span<const Token> tokens) const {
  const int agreed = std::min(history.fed, agreement(history, tokens));
  if (limits_.recurrent) {
    if (history.in_use || agreed < history.fed) return {};
    return {&history, agreed, agreed > in_full_pages(history.fed) || free_sequences_.empty()};
  }
  const bool takes_over =
      !history.in_use && !history.is_snapshot && agreed >= in_full_pages(history.fed) && agreed * 2 >= history.fed;
  const int length = takes_over ? agreed : in_full_pages(agreed);
  return {&history, pages_.can_resume(history.pages, length) ? length : 0, takes_over};
}

Histories::Match Histories::best_match(std::span<const Token> tokens, const Scope& scope) {
  Match best;
  for (History& history : histories_) {
    const Match found = history.scope == scope ? match(history, tokens) : Match{};
    if (found.length > best.length) best = found;
  }
  return best;
}

History* Histories::open(std::vector<Token> tokens, const Scope& scope, int reusable, int prompt_length) {
  if (!has_sequence()) return nullptr;
  if (cold_) thaw(std::span(tokens).first(reusable), scope);
  const auto [parent, length, takes_over] = best_match(std::span(tokens).first(reusable), scope);
  if (parent != nullptr && length > parent->unsubmitted) return nullptr;
  std::vector<int> snapshots = snapshot_points(std::span(tokens).first(prompt_length), scope, length);
  if (parent != nullptr) touch(*parent);
  History& history = takes_over ? *parent : branch(parent, length, {}, scope);
  pages_.truncate(history.pages, length);
  history = {history.sequence, std::move(history.scope), std::move(tokens), length, std::move(history.pages)};
  history.snapshots = std::move(snapshots);
  return &history;
}

// Brings back, as an idle history, the longest cold prefix that is better than any here.
void Histories::thaw(std::span<const Token> tokens, const Scope& scope) {
  while (const int length = cold_->longest(tokens, scope, pages_, best_match(tokens, scope).length)) {
    History& history = branch(nullptr, 0, {tokens.begin(), tokens.begin() + length}, scope);
    int sound = 0;
    try {
      history.pages = pages_.empty_list(length);
      if (reserve(history, length)) {
        history.fed = length;
        sound = cold_->load(history);
      }
    } catch (...) {
      forget(history);
      throw;
    }
    history.in_use = false;
    if (sound == length) return;
    forget(history);
    tokens = tokens.first(sound);
  }
}

// One is where the prompt parts from another, as after a shared system message. The other is near its end: a chat's
// next turn may render the opening of the answer differently, so it stops short of that.
std::vector<int> Histories::snapshot_points(std::span<const Token> prompt, const Scope& scope, int reused) const {
  constexpr int kAnswerOpening = 12;
  if (limits_.idle == 0 || !(limits_.recurrent || pages_.slides())) return {};
  int parting = 0;
  for (const History& other : histories_) {
    if (other.scope == scope) parting = std::max(parting, in_full_pages(agreement(other, prompt)));
  }
  const int ending = in_full_pages(std::ssize(prompt) - kAnswerOpening);
  std::vector<int> points;
  if (parting > reused + kPageTokens && parting < ending) points.push_back(parting);
  if (ending > reused) points.push_back(ending);
  return points;
}

History& Histories::branch(const History* parent, int length, std::vector<Token> tokens, const Scope& scope) {
  std::list<History> made(1);  // first, since a failure after the next line would lose pages
  History& history = made.front() = {0, scope, std::move(tokens), length};
  history.pages = parent != nullptr ? pages_.share(parent->pages, length) : pages_.empty_list();
  pages_.slide(history.pages, length);
  history.sequence = take_sequence();
  if (limits_.recurrent && parent != nullptr) backend_->copy_states(parent->sequence, history.sequence);
  histories_.splice(histories_.end(), made);
  return history;
}

bool Histories::has_sequence() const {
  return !free_sequences_.empty() || !std::ranges::all_of(histories_, &History::in_use);
}

int Histories::take_sequence() {
  if (free_sequences_.empty()) evict_oldest_idle();
  const int sequence = free_sequences_.back();
  free_sequences_.pop_back();
  return sequence;
}

void Histories::note_submitted(History& history) {
  history.unsubmitted = History::kNever;
  // A run may pass a point, if its rows cannot be parted there.
  const bool is_due = std::ranges::count(history.snapshots, history.fed) > 0;
  std::erase_if(history.snapshots, [&](int point) { return point <= history.fed; });
  if (!is_due || !has_sequence()) return;
  History& copy = branch(&history, history.fed, history.tokens, history.scope);
  copy.is_snapshot = true;
  make_idle(copy);
}

bool Histories::reserve(History& history, int end, int spare) {
  pages_.slide(history.pages, history.fed);
  pages_.truncate(history.pages, end);  // wrong drafts may have taken more
  while (!pages_.has_room(history.pages, end, spare)) {
    if (!evict_oldest_idle()) return false;
  }
  pages_.grow(history.pages, end);
  return true;
}

bool Histories::mark(History& history, int end) {
  if (!limits_.recurrent) return true;
  if (!has_sequence()) return false;
  history.mark = {take_sequence(), history.fed, end};
  backend_->copy_states(history.sequence, history.mark->sequence);
  return true;
}

void Histories::settle(History& history) {
  if (!history.mark) return;
  History::Mark mark = *std::exchange(history.mark, std::nullopt);
  if (history.fed != mark.end) {
    std::swap(history.sequence, mark.sequence);
    history.fed = mark.start;
  }
  free_sequences_.push_back(mark.sequence);
}

void Histories::retire(History& history) {
  settle(history);
  // A row in flight may have a token that nobody will now collect, and so is undone.
  if (history.fed > history.tokens.size()) history.fed = limits_.recurrent ? 0 : history.tokens.size();
  save_is_due_ = true;
  history.fed == 0 ? forget(history) : make_idle(history);
}

void Histories::make_idle(History& history) {
  history.in_use = false;
  history.tokens.resize(history.fed);
  pages_.truncate(history.pages, history.fed);
  touch(history);
}

void Histories::touch(const History& history) {
  histories_.splice(histories_.end(), histories_, std::ranges::find(histories_, history.sequence, &History::sequence));
}

void Histories::tidy() {
  while (std::ranges::count(histories_, false, &History::in_use) > limits_.idle) evict_oldest_idle();
  if (!std::exchange(save_is_due_, false) || !cold_ || !cold_->has_folder()) return;
  for (History& history : histories_) {
    if (!history.in_use && !std::exchange(history.saved, true)) cold_->save(history, false);
  }
}

void Histories::forget(History& history) {
  settle(history);
  pages_.truncate(history.pages, 0);
  free_sequences_.push_back(history.sequence);
  histories_.erase(std::ranges::find(histories_, history.sequence, &History::sequence));
}

void Histories::forget_idle() {
  for (auto next = histories_.begin(); next != histories_.end();) {
    if (History& history = *next++; !history.in_use) forget(history);
  }
}

bool Histories::evict_oldest_idle() {
  const auto oldest = std::ranges::find(histories_, false, &History::in_use);
  if (oldest == histories_.end()) return false;
  try {
    if (cold_) cold_->save(*oldest, true);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is then only a miss
  }
  forget(*oldest);
  return true;
}

}  // namespace ingot
