// Shows progress on standard error: a bar on a terminal, and a few plain lines elsewhere.
#pragma once

#include "base/progress.h"

namespace ingot::cli {

// Tasks that end within a moment show nothing.
OnProgress progress_bar();

}  // namespace ingot::cli
