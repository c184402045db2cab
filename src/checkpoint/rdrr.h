// Doppler's RDRR folders: a manifest, and shards of raw bytes across which tensors may run.
#pragma once

#include "checkpoint/checkpoint.h"

namespace ingot {

constexpr std::string_view kRdrrManifest = "manifest.json";

// The config is the manifest, which models/rdrr.model reads. With weights, this checks the hash of every shard.
Checkpoint open_rdrr(const std::filesystem::path& folder, Checkpoint::Parts parts);

}  // namespace ingot
