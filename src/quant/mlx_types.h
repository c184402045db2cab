// MLX's types. Its files keep codes and scales in separate tensors, which a reader weaves into these blocks.
#pragma once

#include "quant/storage_type.h"

namespace ingot {

// A block is a scale and a bias of the type `floats`, and then one group's codes as a stream of bits, the lowest first.
// Null for what MLX does not have.
const StorageType* affine_type(int64_t bits, int64_t group, const StorageType& floats);

// A block is the bytes that scale 32 weights, and then their stream.
extern const StorageType kMlxMxfp4, kMlxNvfp4;

}  // namespace ingot
