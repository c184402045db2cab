// What a checkpoint becomes in a GGUF: the declarations that load one, run backwards. It reads no matrix.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace ingot {

struct PlannedTensor {
  Tensor tensor;                        // with GGUF's name and layout
  std::vector<std::string> sources;     // the checkpoint's tensors that it is made of
  std::vector<std::string> transforms;  // in order
};

struct GgufPlan {
  Json metadata;  // the architecture and its keys, in the forms that gguf_entries writes
  std::vector<PlannedTensor> tensors;
};

// For a checkpoint that is no GGUF. `architecture` is as for compile_blueprint.
GgufPlan plan_gguf(const Checkpoint& checkpoint, const std::optional<std::filesystem::path>& architecture);

// Its vision tower, as an mmproj file.
GgufPlan plan_projector(const Checkpoint& checkpoint);

}  // namespace ingot
