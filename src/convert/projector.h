// Writes a checkpoint's vision tower as the mmproj file that goes beside its GGUF.
#pragma once

#include "convert/gguf_writer.h"
#include "engine/open_engine.h"

namespace ingot {

// `type` is that of its matrices: f16, bf16, f32 or q8_0. If it is empty, bf16 stays and the rest become f16.
WrittenGguf write_projector(const Checkpoint& source, const std::string& type, const ByteSink& sink,
                            const EngineOptions& options);

}  // namespace ingot
