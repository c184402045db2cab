// How a model's makers say that it should be sampled.
#pragma once

#include "engine/sampling.h"

namespace ingot {

struct Checkpoint;

// For a model that says nothing.
constexpr Draw kUsualDraw = {.temperature = 0.7F, .min_p = 0.05F};

// From generation_config.json, or a GGUF's general.sampling keys. Throws for a setting that Ingot cannot honour.
Sampling sampling_defaults(const Checkpoint& checkpoint);

}  // namespace ingot
