// Turns what a user calls a model into files on this machine.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"

namespace ingot {

// `name` is a path, or a Hugging Face name: `owner/repo` or `owner/repo:Q4_K_M`. The result is for open_checkpoint.
// What the cache lacks of `parts` is downloaded; if it lacks nothing, the network is not used.
std::filesystem::path resolve_model(std::string_view name, Checkpoint::Parts parts, const OnProgress& on_progress);

}  // namespace ingot
