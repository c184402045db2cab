#include "checkpoint/stored_tensors.h"

#include <algorithm>
#include <cassert>

#include "base/error.h"

namespace ingot {
namespace {

Tensor tensor_in_file(const std::shared_ptr<const File>& file, int64_t start, const StoredTensor& stored) {
  Tensor tensor{.name = stored.name,
                .type = find_storage_type(stored.type.name),
                .type_name = std::string(stored.type.name),
                .shape = {stored.shape.begin(), stored.shape.end()}};
  const int64_t row_bytes = tensor.columns() / stored.type.block_values * stored.type.block_bytes;
  tensor.read_rows = [file, start, row_bytes, bytes = stored.bytes()](int64_t first_row, std::span<std::byte> out) {
    assert(first_row >= 0 && first_row * row_bytes + out.size() <= bytes);
    file->read(start + first_row * row_bytes, out);
  };
  return tensor;
}

}  // namespace

int64_t StoredTensor::bytes() const {
  constexpr uint64_t kMaxValues = uint64_t{1} << 48;
  uint64_t values = 1;  // leaving out any zero, so that every product of some of the dimensions is bounded too
  for (const uint64_t size : shape) {
    if (size > kMaxValues / values) fail("tensor {} has the impossible shape [{}]", name, joined(shape));
    values *= std::max<uint64_t>(size, 1);
  }
  const uint64_t columns = shape.empty() ? 1 : shape.back();
  if (columns % type.block_values != 0) {
    fail("tensor {} has rows of {} values, but {} has blocks of {}", name, columns, type.name, type.block_values);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : values / type.block_values * type.block_bytes;
}

std::shared_ptr<const File> open_model_file(const std::filesystem::path& path) {
  std::error_code unreadable;  // which File reports
  if (std::filesystem::exists(path, unreadable) && !std::filesystem::is_regular_file(path, unreadable)) {
    fail("{} is not a regular file", path.string());
  }
  auto file = std::make_shared<const File>(path);
  constexpr std::string_view kPointer = "version https://git-lfs";
  if (first_bytes(*file, kPointer.size()) == kPointer) {
    fail("{} is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository", path.string());
  }
  return file;
}

std::string first_bytes(const File& file, int64_t count) {
  std::string bytes(std::min(count, file.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void add_tensors(const std::shared_ptr<const File>& file, int64_t data_start, std::vector<StoredTensor> stored,
                 Tensors& tensors) {
  std::ranges::sort(stored, {}, &StoredTensor::offset);
  const uint64_t data_bytes = std::max<int64_t>(0, file->size() - data_start);
  const StoredTensor* previous = nullptr;
  for (const StoredTensor& tensor : stored) {
    const uint64_t bytes = tensor.bytes();
    if (tensor.offset > data_bytes || bytes > data_bytes - tensor.offset) {
      fail("the file is truncated or corrupt: tensor {} needs {} bytes at offset {}, and the data has {} in all",
           tensor.name, bytes, tensor.offset, data_bytes);
    }
    if (bytes > 0) {
      if (previous != nullptr && tensor.offset < previous->offset + previous->bytes()) {
        fail("the file is corrupt: tensors {} and {} overlap", previous->name, tensor.name);
      }
      previous = &tensor;
    }
    if (!tensors.emplace(tensor.name, tensor_in_file(file, data_start + tensor.offset, tensor)).second) {
      fail("there are two tensors named {}", tensor.name);
    }
  }
}

}  // namespace ingot
