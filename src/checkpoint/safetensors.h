// Safetensors files, and the index of a sharded model.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "checkpoint/stored_tensors.h"

namespace ingot {

constexpr std::string_view kSafetensorsFile = "model.safetensors";
constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";
constexpr int64_t kMaxSafetensorsHeaderBytes = 100'000'000;  // as in the format's own library

Tensors read_safetensors(const std::filesystem::path& file);
std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& file);

// The names of the tensors in each shard, by its file name.
std::map<std::string, std::vector<std::string>> read_safetensors_index(const std::filesystem::path& index);

Tensors read_sharded_safetensors(const std::filesystem::path& index);

// Makes one MXFP4 tensor of each NAME_blocks and NAME_scales, as gpt-oss has them, under the first name.
void join_mxfp4(Tensors& tensors);

}  // namespace ingot
