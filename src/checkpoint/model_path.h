// Turns what a user calls a model into files on this machine, and manages those that were downloaded.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"

namespace ingot {

// `name` is a path, or a Hugging Face name: `owner/repo` or `owner/repo:Q4_K_M`. The result is for open_checkpoint.
// What the cache lacks of `parts` is downloaded; if it lacks nothing, the network is not used.
std::filesystem::path resolve_model(std::string_view name, Checkpoint::Parts parts, const OnProgress& on_progress);

// Downloads the newest revision of a Hugging Face name.
std::filesystem::path pull_model(std::string_view name, const OnProgress& on_progress);

struct CachedModel {
  std::string name;  // as resolve_model takes it
  int64_t bytes = 0;
  bool has_weights = false;
};

std::vector<CachedModel> cached_models();

// Deletes a repository from the cache, or only the GGUF that a tag picks. Returns the bytes that it held.
int64_t remove_model(std::string_view name);

}  // namespace ingot
