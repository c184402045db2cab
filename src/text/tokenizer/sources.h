// The readers of each file format that can describe a tokenizer.
#pragma once

#include <filesystem>

#include "base/json_fwd.h"
#include "text/tokenizer/description.h"

namespace ingot {
struct Checkpoint;
}

namespace ingot::tokenizer {

// From whichever of the following the checkpoint has, and what its config files add.
Description read_description(const Checkpoint& checkpoint);

Description read_tokenizer_json(const std::filesystem::path& path);

Description read_sentencepiece_model(const std::filesystem::path& path, bool prefix_only_at_input_start);

bool has_gguf_tokenizer(const Json& metadata);
Description read_gguf_tokenizer(const Json& metadata);

}  // namespace ingot::tokenizer
