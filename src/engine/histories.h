// What the backend holds of each sequence, and the reuse of it by later prompts that begin the same way.
#pragma once

#include <functional>
#include <list>
#include <span>
#include <vector>

#include "engine/pages.h"

namespace ingot {

// All but the tokens that decides what a sequence's keys, values and states are, or who may reuse them.
struct Scope {
  uint64_t owner = 0;  // see Request::cache_scope
  bool stretched = false;
  std::vector<AdapterChoice> adapters;

  bool operator==(const Scope&) const = default;
};

struct History {
  int sequence = 0;  // its number in the backend
  Scope scope;
  std::vector<Token> tokens;
  int fed = 0;  // how many rows have been submitted: the tokens, and perhaps one that is still being drawn
  PageList pages;
  bool in_use = true;
};

class Histories {
 public:
  using CopyStates = std::function<void(int from_sequence, int to_sequence)>;

  // Up to `idle_limit` histories outlive their requests. A model with recurrent states has `copy_states`: those cannot
  // rewind, so only a whole history can be continued, and snapshots stand in for the rest.
  Histories(Pages pages, int sequences, int idle_limit, CopyStates copy_states);

  // A history of `tokens` of which up to `reusable` are already fed; or null, if every sequence is in use.
  History* open(std::vector<Token> tokens, const Scope& scope, int reusable);
  // Gives it the pages for rows up to `end`, if need be by forgetting idle histories, and leaves `spare` pages free.
  bool reserve(History& history, int end, int spare = 0);
  // How many tokens of a prompt to feed before a snapshot; 0 for none.
  int snapshot_point(int prompt_length) const;
  // Keeps an idle copy, if there is a sequence for it. Its rows have been submitted, and fill their pages.
  void snapshot(const History& history);
  // Keeps its fed rows for later prompts.
  void retire(History& history);
  void forget(History& history);
  void forget_idle();

 private:
  struct Match {
    History* history = nullptr;
    int length = 0;
    bool takes_over = false;
  };

  Match match(History& history, std::span<const Token> tokens) const;
  History* branch(const History* parent, int length, std::vector<Token> tokens, const Scope& scope);
  bool has_sequence() const;
  bool forget_oldest_idle();

  Pages pages_;
  int idle_limit_;
  CopyStates copy_states_;
  std::vector<int> free_sequences_;
  std::list<History> histories_;  // the least recently used first
};

}  // namespace ingot
