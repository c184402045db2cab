// Rounds weights to a storage type. One search serves all of GGML's types, through their codecs.
#pragma once

#include <memory>
#include <span>

#include "checkpoint/tensor.h"

namespace ingot::encoding {

class Weighting;

// F32, F16, BF16, and the quantised types that can be written, from the narrowest.
std::span<const StorageType* const> writable_types();

bool is_trellis(const StorageType& type);

// The tensor in a writable type whose blocks fit its rows, which are encoded as they are read, best in eights.
Tensor encoded(const Tensor& tensor, const StorageType& type, std::shared_ptr<const Weighting> weighting = nullptr);

// What rounding the tensor to a quantised type would cost, by the weighting, or else as a sum of squared errors.
double encoding_loss(const Tensor& tensor, const StorageType& type, const Weighting* weighting);

}  // namespace ingot::encoding
