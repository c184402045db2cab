// A folder's tokenizer and chat templates, as a GGUF's keys.
#pragma once

#include "checkpoint/checkpoint.h"

namespace ingot {

// Adds them to `metadata`, with exactly `vocabulary` tokens. A GGUF only names its way of splitting text, so this finds
// the name that splits a hard text as the source does, and throws if there is none.
void add_tokenizer_keys(const Checkpoint& source, int vocabulary, Json& metadata);

}  // namespace ingot
