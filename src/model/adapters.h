// Puts LoRA adapters in a graph. An adapter is an expert that the request chooses: each adapted linear gains an Experts
// node with a pair of thin matrices for each adapter, so every backend runs them, mixed in one batch, over any weights.
#pragma once

#include <map>
#include <span>
#include <string>

#include "checkpoint/adapter.h"
#include "model/blueprint.h"

namespace ingot {

// The head's name among placed updates, where it has no tensor but the embeddings', which the update leaves alone.
constexpr std::string_view kTiedHead = "lm_head";

// An adapter's updates, by the name of the checkpoint's tensor, and in the layout in which that is bound. Throws,
// naming the adapter and the module, if it is for another model.
std::map<std::string, LowRank> place_adapter(const Adapter& adapter, const Blueprint& blueprint);

// A bound matrix with an update added `scale` times, as F32. Rows are computed as they are read.
Tensor merged(const Tensor& matrix, const LowRank& update, float scale = 1);

// A run's choices then number the adapters in this order.
void add_adapters(Blueprint& blueprint, std::span<const Adapter> adapters);

}  // namespace ingot
