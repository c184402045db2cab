// The commands of `ingot`. Each is defined in the file of its name.
#pragma once

#include "cli/command_line.h"

namespace ingot::cli {

// Running a model.

// Text.
std::unique_ptr<Command> tokenize_command();

// The model cache.

}  // namespace ingot::cli
