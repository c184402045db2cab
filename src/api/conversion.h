// Converts a model to a GGUF with a receipt, and checks such a file against its receipt and its source.
#pragma once

#include "api/model.h"
#include "base/json_fwd.h"

namespace ingot {

// Follows `options.recipe`, merges its adapters and its overlay, and returns the receipt. If it fails or is
// interrupted, nothing is written and nothing is replaced.
// A vision tower goes to projector_path(out), with its hash in the recipe, unless `projector_type` is "none".
Json convert_model(const std::string& name, const std::filesystem::path& out, const ModelOptions& options,
                   const std::string& projector_type = "");
std::filesystem::path projector_path(const std::filesystem::path& model);

// Throws, naming the place, unless the file is as its receipt says and a run reads all of it. With `source`, it also
// converts that again: the options' calibration text, adapters and overlay are for this. Returns a report.
Json verify_model(const std::string& name, const std::optional<std::string>& source, const ModelOptions& options);

}  // namespace ingot
