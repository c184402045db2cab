// The histories that a backend holds, and the reuse of them by later prompts that begin the same way.
//
// Recurrent states cannot rewind, and a sliding table has freed the pages that it would need to. Such a history can be
// continued only near its end, so idle snapshots are kept where a later prompt is likely to part from it.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "engine/history.h"

namespace ingot {

class ColdHistories;

class Histories {
 public:
  struct Limits {
    int sequences = 0;
    int idle = 0;  // histories that outlive their requests
    bool recurrent = false;
  };

  // `cold` may be null.
  Histories(Backend& backend, Pages pages, Limits limits, std::shared_ptr<ColdHistories> cold = nullptr);

  // A history of `tokens` of which up to `reusable` are already fed. It is null if every sequence is in use, or if what
  // it should share has yet to be submitted.
  History* open(std::vector<Token> tokens, const Scope& scope, int reusable, int prompt_length);
  // Gives it the pages for rows up to `end`, if need be by forgetting idle histories, and leaves `spare` pages free.
  bool reserve(History& history, int end, int spare = 0);
  // Takes the snapshot that is due, if one is.
  void note_submitted(History& history);

  // Before rows up to `end` of which some may have to be undone. Returns false if there is no room to allow that.
  bool mark(History& history, int end);
  // After them. Unless they have all been fed, a recurrent history goes back to its mark.
  void settle(History& history);

  // Keeps its fed rows for later prompts.
  void retire(History& history);
  void forget(History& history);
  void forget_idle();
  // After a step: evicts idle histories past their limit, and if any has retired, writes them to the cache's folder.
  void tidy();

 private:
  struct Match {
    History* history = nullptr;
    int length = 0;
    bool takes_over = false;
  };

  Match match(History& history, std::span<const Token> tokens) const;
  Match best_match(std::span<const Token> tokens, const Scope& scope);
  void thaw(std::span<const Token> tokens, const Scope& scope);
  std::vector<int> snapshot_points(std::span<const Token> prompt, const Scope& scope, int reused) const;
  History& branch(const History* parent, int length, std::vector<Token> tokens, const Scope& scope);
  void make_idle(History& history);
  void touch(const History& history);
  bool has_sequence() const;
  int take_sequence();
  bool evict_oldest_idle();

  Backend* backend_;
  Pages pages_;
  Limits limits_;
  std::shared_ptr<ColdHistories> cold_;
  bool save_is_due_ = false;
  std::vector<int> free_sequences_;
  std::list<History> histories_;  // the least recently used first
};

}  // namespace ingot
