// Times random token ids through the engine, as a user's requests would go.
#pragma once

#include "api/model.h"

namespace ingot {

struct Workload {
  int prompt = 512;           // tokens of prefill; 0 to time none
  int generate = 128;         // tokens of decode for each sequence; likewise
  int depth = 0;              // tokens already in the context, which are not timed
  int sequences = 1;          // that decode together
  bool mix_adapters = false;  // each of those takes one adapter, in turn
  int repeats = 3;
  bool profile = false;
};

struct Timing {
  double tokens_per_second = 0;     // the median of the repeats
  std::vector<KernelTime> profile;  // from one more run
};

Timing time_prefill(Model& model, const Workload& workload);
Timing time_decode(Model& model, const Workload& workload);

// Tokens a second, as medians of runs that take turns.
struct ReplayTiming {
  double plain = 0, drafting = 0;
  Outcome outcome;  // of the last run with drafts
};

// Makes the model give `answer`, so that drafts fare as they did with the model that gave it.
ReplayTiming time_replay(Model& model, const std::vector<Token>& prompt, const std::vector<Token>& answer, int repeats);

}  // namespace ingot
