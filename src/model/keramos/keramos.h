// keramos documents: a model's graph as JSON, embedded in its GGUF or beside it. docs/keramos.md says what is covered.
#pragma once

#include "model/blueprint.h"

namespace ingot::keramos {

// Nothing if no keramos document applies. `architecture`, if it ends in .json, is one to read in place of the file's.
std::optional<Blueprint> compile(const Checkpoint& checkpoint,
                                 const std::optional<std::filesystem::path>& architecture);

}  // namespace ingot::keramos
