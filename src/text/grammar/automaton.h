// Matches a form byte by byte. A state is the language that is left after the bytes so far: its Brzozowski derivative.
// Equal languages are made once, and transitions are remembered, so this is a DFA that is built only where it is
// walked. Rules make it a pushdown automaton with no more machinery: the stack is the tail of a sequence.
#pragma once

#include <array>
#include <deque>
#include <unordered_map>
#include <vector>

#include "text/grammar/form.h"

namespace ingot::grammar {

using State = int32_t;

constexpr int kMaxStates = 2'000'000;

class Automaton {
 public:
  static constexpr State kDead = 0;

  // Throws if the form is left-recursive.
  explicit Automaton(const Form& form);

  State start() const { return start_; }

  State next(State state, uint8_t byte) {
    const int32_t row = rows_of_[state];
    const State known = row < 0 ? kUnknown : rows_[row][byte];
    return known != kUnknown ? known : learn(state, byte);
  }

  bool can_end(State state) { return facts(state).nullable; }
  // Any text of at most this many plain characters may come next. More may too.
  int plain_run(State state) { return facts(state).plain_run; }

 private:
  static constexpr State kUnknown = -1, kEmpty = 1, kAnything = 2;

  enum class Kind : uint8_t { kDead, kEmpty, kByte, kPair, kChoice, kRepeat, kBoth, kExcept, kRule };
  enum class Mark : uint8_t { kNo, kUnderWay, kYes };

  struct Facts {
    bool nullable = false;
    int plain_run = 0;
    Bytes first;  // no other byte can come next
    Bytes cuts;   // a byte that is not here leads where the one before it does
  };

  struct Node {
    Kind kind = Kind::kDead;
    std::vector<State> parts;
    int least = 0, most = 0;  // of a repeat; a rule's `least` is its number
    Facts facts;              // a byte's `first` is its bytes
    Mark studied = Mark::kNo;
    bool any_plain_character = false;
    bool is_finite = true;  // false is always safe
    bool has_rule = false, has_both = false;
    bool is_alive = false, is_dead = false;  // of a kBoth, once it is known whether any text matches

    bool same_as(const Node& other) const;
    size_t hash() const;
  };

  State import(const Form& form);
  State import_new(const Form& form);

  State intern(Node node);
  State byte(const Bytes& bytes);
  State pair(State first, State second);
  State choice(const std::vector<State>& options);
  State repeat(State part, int least, int most);
  State both(State first, State second);
  State except(State part);

  const Facts& facts(State state);
  Facts study(const Node& node);
  State learn(State state, uint8_t byte);
  State derive(State state, uint8_t byte);
  State derive_new(const Node& node, uint8_t byte);
  State unless_hopeless(State state);

  std::deque<Node> nodes_;
  std::unordered_multimap<size_t, State> by_hash_;
  std::unordered_map<const Form*, State> imported_;
  std::vector<std::pair<State, const Form*>> rules_;
  std::unordered_map<int64_t, State> derivatives_;
  std::vector<int32_t> rows_of_;  // by state
  std::vector<std::array<State, 256>> rows_;
  State start_ = kDead;
  int64_t weight_ = 0;  // the states, with a large choice counted as several
  int depth_ = 0;
  bool searching_ = false;
};

}  // namespace ingot::grammar
