// Which of a repository's files a model needs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/hub/listing.h"

namespace ingot::hub {

// Each is named by its first shard. Vision projectors are left out.
std::vector<std::string> gguf_models(const Listing& listing);

// The tag by which a user would pick it: "Q4_K_M", or else its whole name.
std::string gguf_tag(const Listing& listing, const std::string& model);

// The shards of the GGUF that the name picks, in order.
std::vector<std::string> gguf_files(const Listing& listing, const ModelName& name);

// The mmproj file that goes with this GGUF.
std::optional<std::string> gguf_projector(const Listing& listing, const std::string& model);

// Whether the repository has weights in a form for Transformers.
bool has_safetensors(const Listing& listing);

// The names to try where there is no listing: all that a folder of safetensors may hold, apart from shards.
std::vector<std::string> usual_files();

// Calls `need` for each file, weights last; it must leave the file in `snapshot`. Returns the path to open.
std::filesystem::path gather_files(const Listing& listing, const ModelName& name, Checkpoint::Parts parts,
                                   const std::filesystem::path& snapshot,
                                   const std::function<void(const std::string&)>& need);

}  // namespace ingot::hub
