// LoRA adapters as PEFT, MLX and llama.cpp save them. Opening one reads only headers.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "checkpoint/tensor.h"

namespace ingot {

constexpr int kMaxAdapterRank = 4096;

// Adds scale * b a to a matrix of [outputs, inputs].
struct LowRank {
  Tensor a;  // [rank, inputs]
  Tensor b;  // [outputs, rank]
  float scale = 1;
};

struct Adapter {
  std::filesystem::path path;
  std::string trained_on;                  // the model that its files name, if they do
  std::string gguf_architecture;           // set if it has GGUF's names and orders of rows
  std::map<std::string, LowRank> updates;  // by module: "model.layers.0.mlp.up_proj", or "blk.0.ffn_up"
};

// `path` is a folder, its file of weights, or a GGUF. Whatever is more than plain LoRA is refused by name.
Adapter read_adapter(const std::filesystem::path& path);

}  // namespace ingot
