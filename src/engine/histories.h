// What the backend holds of each sequence, and the reuse of it by later prompts that begin the same way.
#pragma once

#include <list>
#include <span>
#include <vector>

#include "engine/pages.h"

namespace ingot {

struct History {
  int sequence = 0;  // its number in the backend
  uint64_t scope = 0;
  std::vector<Token> tokens;
  int fed = 0;  // how many rows have been submitted: the tokens, and perhaps one that is still being drawn
  PageList pages;
  bool in_use = true;
};

class Histories {
 public:
  // Up to `idle_limit` histories outlive their requests. Recurrent state cannot rewind, so without `can_rewind` only a
  // whole history can be continued.
  Histories(Pages pages, int sequences, int idle_limit, bool can_rewind);

  // A history of `tokens` of which up to `reusable` are already fed; or null, if every sequence is in use.
  History* open(std::vector<Token> tokens, uint64_t scope, int reusable);
  // Gives it the pages for rows up to `end`, if need be by forgetting idle histories, and leaves `spare` pages free.
  bool reserve(History& history, int end, int spare = 0);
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
  bool forget_oldest_idle();

  Pages pages_;
  int idle_limit_;
  bool can_rewind_;
  std::vector<int> free_sequences_;
  std::list<History> histories_;  // the least recently used first
};

}  // namespace ingot
