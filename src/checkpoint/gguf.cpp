#include "checkpoint/gguf.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/stored_tensors.h"

namespace ingot {
namespace {

// Reads a header from start to end, through a buffer.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file) {}

  int64_t position() const { return position_; }

  // Checks that the file could hold `count` things of at least `bytes` each.
  void expect(uint64_t count, int bytes, std::string_view what) const {
    if (count > (file_.size() - position_) / bytes) {
      fail("the file is truncated or corrupt: at byte {} of {} it has no room for {} {}", position_, file_.size(),
           count, what);
    }
    if (count * bytes > kMaxGgufHeaderBytes - position_) {
      fail("the header is corrupt, or larger than the limit of {}", formatted_bytes(kMaxGgufHeaderBytes));
    }
  }

  template <typename Value>
  Value number() {
    Value value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string string() { return std::string(take(number<uint64_t>())); }

 private:
  std::string_view take(uint64_t count) {
    if (count > ahead_.size()) {
      constexpr int64_t kReadBytes = 1 << 16;
      expect(count, 1, "more bytes");
      buffer_.resize(std::max<int64_t>(count, std::min(kReadBytes, file_.size() - position_)));
      file_.read(position_, std::as_writable_bytes(std::span(buffer_)));
      ahead_ = buffer_;
    }
    const std::string_view taken = ahead_.substr(0, count);
    ahead_.remove_prefix(count);
    position_ += count;
    return taken;
  }

  const File& file_;
  int64_t position_ = 0;
  std::string buffer_;
  std::string_view ahead_;  // the buffer from position_ on
};

// One file. Making one reads its metadata.
class Shard {
 public:
  explicit Shard(const std::filesystem::path& path) : file_(open_model_file(path)), cursor_(*file_) {
    within(path.string(), [&] {
      read_version();
      tensor_count_ = cursor_.number<uint64_t>();
      read_metadata();
    });
  }

  Json& metadata() { return metadata_; }

  std::vector<GgufEntry> entries() const {
    std::vector<GgufEntry> entries;
    for (const auto& [key, value] : metadata_.items()) {
      const auto [start, size] = places_[entries.size()];
      entries.push_back({key, std::string(size, '\0')});
      file_->read(start, std::as_writable_bytes(std::span(entries.back().value)));
    }
    return entries;
  }

  int64_t count(std::string_view key, int64_t otherwise) const {
    const Json* value = find_member(metadata_, key);
    return value == nullptr ? otherwise
                            : json_integer(*value, formatted("{}: {}", file_->path().string(), key), 0, INT32_MAX);
  }

  void read_tensors(Tensors& tensors) {
    const int64_t alignment = count("general.alignment", 32);
    within(file_->path().string(), [&] {
      if (alignment == 0) fail("general.alignment is 0");
      cursor_.expect(tensor_count_, 24, "tensors");
      if (tensor_count_ > kMaxTensors) fail("{} tensors are more than the limit of {}", tensor_count_, kMaxTensors);
      std::vector<StoredTensor> stored;
      while (stored.size() < tensor_count_) stored.push_back(read_tensor(alignment));
      add_tensors(file_, (cursor_.position() + alignment - 1) / alignment * alignment, std::move(stored), tensors);
    });
  }

 private:
  using enum GgufValue;

  void read_version() {
    if (cursor_.number<std::array<char, 4>>() != std::array{'G', 'G', 'U', 'F'}) {
      fail("this is not a GGUF file: it does not begin with \"GGUF\"");
    }
    const auto version = cursor_.number<uint32_t>();
    if (version != 0 && (version & 0xFFFF) == 0) fail("the file's byte order is big-endian, which is not supported");
    if (version != 2 && version != 3) fail("GGUF version {} is not supported (2 and 3 are)", version);
  }

  void read_metadata() {
    const auto count = cursor_.number<uint64_t>();
    cursor_.expect(count, 13, "metadata keys");
    if (count > kMaxJsonKeys) fail("{} metadata keys are more than the limit of {}", count, kMaxJsonKeys);
    auto& members = metadata_.get_ref<Json::object_t&>();
    members.reserve(count);  // growing would copy the vocabulary, since a member's key is const
    while (members.size() < count) {
      const std::string key = cursor_.string();
      if (metadata_.contains(key)) fail("the metadata key {:.100} appears twice", key);
      const int64_t start = cursor_.position();
      members.emplace_back(key, within(key.substr(0, 100), [&] { return read_value(cursor_.number<uint32_t>(), 0); }));
      places_.emplace_back(start, cursor_.position() - start);
    }
  }

  Json read_value(uint32_t type, int depth) {
    // clang-format off
    switch (static_cast<GgufValue>(type)) {
      case kU8: return cursor_.number<uint8_t>();
      case kI8: return cursor_.number<int8_t>();
      case kU16: return cursor_.number<uint16_t>();
      case kI16: return cursor_.number<int16_t>();
      case kU32: return cursor_.number<uint32_t>();
      case kI32: return cursor_.number<int32_t>();
      case kU64: return cursor_.number<uint64_t>();
      case kI64: return cursor_.number<int64_t>();
      case kFloat: return cursor_.number<float>();
      case kDouble: return cursor_.number<double>();
      case kBool: return cursor_.number<uint8_t>() != 0;
      case kString: return cursor_.string();
      case kArray: return read_array(depth + 1);
      default: fail("the file is corrupt: {} is not a type of metadata", type);
    }
    // clang-format on
  }

  Json read_array(int depth) {
    if (depth > kMaxJsonDepth) fail("arrays are nested more than {} deep", kMaxJsonDepth);
    const auto type = cursor_.number<uint32_t>();
    const auto count = cursor_.number<uint64_t>();
    cursor_.expect(count, static_cast<GgufValue>(type) == kString ? 8 : 1, "array items");
    array_items_ += count;
    if (array_items_ > kMaxGgufArrayItems) fail("the metadata's arrays have more than {} items", kMaxGgufArrayItems);
    Json::array_t items;
    items.reserve(count);
    while (items.size() < count) items.push_back(read_value(type, depth));
    return items;
  }

  StoredTensor read_tensor(int64_t alignment) {
    StoredTensor tensor{.name = cursor_.string()};
    const auto dimensions = cursor_.number<uint32_t>();
    if (dimensions > kMaxTensorDimensions) {
      fail("the file is corrupt: tensor {:.100} has {} dimensions", tensor.name, dimensions);
    }
    tensor.shape.resize(dimensions);
    std::generate(tensor.shape.rbegin(), tensor.shape.rend(), [&] { return cursor_.number<uint64_t>(); });
    const auto id = cursor_.number<uint32_t>();
    const auto type = ggml_type(id);
    if (!type) fail("tensor {:.100} has the unknown GGML type {}", tensor.name, id);
    tensor.type = *type;
    tensor.offset = cursor_.number<uint64_t>();
    if (tensor.offset % alignment != 0) {
      fail("the file is corrupt: tensor {} is at offset {}, off the alignment {}", tensor.name, tensor.offset,
           alignment);
    }
    return tensor;
  }

  std::shared_ptr<const File> file_;
  Cursor cursor_;
  Json metadata_ = Json::object();
  std::vector<std::pair<int64_t, int64_t>> places_;  // of each value of the metadata: its offset and size
  uint64_t tensor_count_ = 0;
  int64_t array_items_ = 0;
};

Checkpoint open_split(const std::filesystem::path& path, int64_t count, Checkpoint::Parts parts) {
  const auto name = ShardName::parse(path.filename().string());
  if (!name || name->count != count) {
    fail("{} is one of {} shards, so its name must end as in -00001-of-{:05}.gguf", path.string(), count, count);
  }
  Checkpoint checkpoint{.path = path.parent_path() / name->of_shard(0)};
  const bool with_weights = parts == Checkpoint::Parts::kAll;
  int64_t expected_tensors = 0;
  for (int index = 0; index < (with_weights ? count : 1); ++index) {
    const auto shard_path = path.parent_path() / name->of_shard(index);
    if (!std::filesystem::exists(shard_path)) {
      fail(Error::Kind::kNotFound, "shard {} of {} is missing: {}", index + 1, count, shard_path.string());
    }
    Shard shard(shard_path);
    if (shard.count("split.no", index) != index || shard.count("split.count", 1) != count) {
      fail("{} is not shard {} of {}, by its split.no and split.count", shard_path.string(), index + 1, count);
    }
    if (with_weights) shard.read_tensors(checkpoint.tensors);
    if (index > 0) continue;
    expected_tensors = shard.count("split.tensors.count", -1);
    checkpoint.config = std::move(shard.metadata());
  }
  if (with_weights && expected_tensors >= 0 && expected_tensors != checkpoint.tensors.size()) {
    fail("{}: split.tensors.count is {}, but the shards hold {} tensors", checkpoint.path.string(), expected_tensors,
         checkpoint.tensors.size());
  }
  return checkpoint;
}

}  // namespace

std::vector<GgufEntry> read_gguf_entries(const std::filesystem::path& path) { return Shard(path).entries(); }

Checkpoint open_gguf(const std::filesystem::path& path, Checkpoint::Parts parts) {
  Shard shard(path);
  if (const int64_t count = shard.count("split.count", 1); count > 1) return open_split(path, count, parts);
  Checkpoint checkpoint{.path = path};
  if (parts == Checkpoint::Parts::kAll) shard.read_tensors(checkpoint.tensors);
  checkpoint.config = std::move(shard.metadata());
  return checkpoint;
}

}  // namespace ingot
