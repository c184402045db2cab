// Quantised weights that a checkpoint spreads over several tensors, joined into one: MLX's, FP8 and trellis codes.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/stored_tensors.h"

namespace ingot {

// Joins what the config's `quantization` or `quantization_config` describes, and removes those keys. Methods that it
// does not know keep theirs, and the model's document refuses them.
void join_packed_tensors(Checkpoint& checkpoint);

// What comes before `suffix` in the names that end with it.
std::vector<std::string> stems(const Tensors& tensors, std::string_view suffix);
// Removes the codes, scales and biases of one of MLX's modules, and joins them as `settings` says.
Tensor take_mlx(Tensors& tensors, const std::string& stem, const Json& settings);

// Replaces matrices of a GGUF by the trained MLX triples of a DWQ overlay.
void apply_overlay(Checkpoint& checkpoint, const std::filesystem::path& overlay);

// A tensor of F32, F16 or BF16 whose rows `compute` makes one at a time, as they are read.
using ComputeRow = std::function<void(int64_t row, std::span<float> out)>;
Tensor computed_tensor(std::string name, const StorageType& type, Shape shape, ComputeRow compute);

// Rounds to F32, F16 or BF16. A finite value that the type cannot hold is an error.
void narrow(const StorageType& type, std::span<const float> values, std::span<std::byte> out);

// The stored bytes of one row.
std::vector<uint8_t> row_bytes(const Tensor& tensor, int64_t row, int64_t size);

}  // namespace ingot
