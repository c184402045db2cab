// What the file formats share: opening a file, and checking the tensors that its header describes.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "checkpoint/tensor.h"

namespace ingot {

using Tensors = std::map<std::string, Tensor, std::less<>>;

constexpr int kMaxTensorDimensions = 8;
constexpr int64_t kMaxTensors = 1 << 20;  // in one file

// A type as a format defines it, whether or not Ingot computes with it.
struct FileType {
  std::string_view name;
  int block_values = 1;
  int block_bytes = 0;
};

// As a header gives it: nothing has been checked.
struct StoredTensor {
  std::string name;
  FileType type;
  std::vector<uint64_t> shape;  // outermost first
  uint64_t offset = 0;          // from the start of the file's data

  int64_t bytes() const;  // throws if the shape is impossible
};

// Refuses a Git LFS pointer, and what is not a regular file.
std::shared_ptr<const File> open_model_file(const std::filesystem::path& path);

// Up to `count` bytes from the start of the file.
std::string first_bytes(const File& file, int64_t count);

// Refuses tensors that overlap, pass the end of the file or share a name.
void add_tensors(const std::shared_ptr<const File>& file, int64_t data_start, std::vector<StoredTensor> stored,
                 Tensors& tensors);

}  // namespace ingot
