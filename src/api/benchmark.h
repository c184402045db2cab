// Times random token ids through the engine, as a user's requests would go.
#pragma once

#include "api/model.h"

namespace ingot {

struct Workload {
  int prompt = 512;    // tokens of prefill; 0 to time none
  int generate = 128;  // tokens of decode for each sequence; likewise
  int depth = 0;       // tokens already in the context, which are not timed
  int sequences = 1;   // that decode together
  int repeats = 3;
  bool profile = false;
};

struct Timing {
  double tokens_per_second = 0;     // the median of the repeats
  std::vector<KernelTime> profile;  // from one more run
};

Timing time_prefill(Model& model, const Workload& workload);
Timing time_decode(Model& model, const Workload& workload);

}  // namespace ingot
