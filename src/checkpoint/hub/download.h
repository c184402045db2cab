// Brings one file into the cache.
#pragma once

#include <string>

#include "base/progress.h"
#include "checkpoint/hub/cache.h"

namespace ingot::hub {

// Does nothing if the file is there. Otherwise it resumes what an earlier attempt left, and checks the hash.
void download(const CachedRepository& cache, const Listing& listing, const std::string& name,
              const OnProgress& on_progress);

}  // namespace ingot::hub
