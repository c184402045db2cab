// Headers and indexes of large models have a hundred thousand keys, so they are read with simdjson.
#include "checkpoint/safetensors.h"

#include <algorithm>

#include <simdjson.h>

#include "base/error.h"

namespace ingot {
namespace {

constexpr FileType kTypes[] = {
    {"F64", 1, 8},         {"F32", 1, 4},         {"F16", 1, 2},     {"BF16", 1, 2},    {"I64", 1, 8},
    {"I32", 1, 4},         {"I16", 1, 2},         {"I8", 1, 1},      {"U64", 1, 8},     {"U32", 1, 4},
    {"U16", 1, 2},         {"U8", 1, 1},          {"BOOL", 1, 1},    {"C64", 1, 8},     {"F4", 2, 1},
    {"F6_E2M3", 4, 3},     {"F6_E3M2", 4, 3},     {"F8_E4M3", 1, 1}, {"F8_E5M2", 1, 1}, {"F8_E8M0", 1, 1},
    {"F8_E4M3FNUZ", 1, 1}, {"F8_E5M2FNUZ", 1, 1},
};

template <typename Value, typename Element>
Value expect(Element element, std::string_view what) {
  Value value{};
  if (const auto error = element.get(value)) fail("{} is corrupt: {}", what, simdjson::error_message(error));
  return value;
}

std::vector<uint64_t> counts(simdjson::dom::element entry, std::string_view key) {
  std::vector<uint64_t> values;
  for (const auto item : expect<simdjson::dom::array>(entry[key], key)) {
    if (values.size() == kMaxTensorDimensions) fail("{} has more than {} items", key, kMaxTensorDimensions);
    values.push_back(expect<uint64_t>(item, key));
  }
  return values;
}

StoredTensor read_entry(std::string_view name, simdjson::dom::element entry) {
  const auto type_name = expect<std::string_view>(entry["dtype"], "dtype");
  const auto* type = std::ranges::find(kTypes, type_name, &FileType::name);
  if (type == std::end(kTypes)) fail("the dtype {:.40} is unknown", type_name);
  StoredTensor tensor{.name = std::string(name), .type = *type, .shape = counts(entry, "shape")};
  const auto offsets = counts(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[1] < offsets[0] || offsets[1] - offsets[0] != tensor.bytes()) {
    fail("data_offsets [{}] do not fit {} of shape [{}]", joined(offsets), type_name, joined(tensor.shape));
  }
  tensor.offset = offsets[0];
  return tensor;
}

std::string read_header(const File& file) {
  uint64_t length = 0;
  if (file.size() < sizeof length) fail("the file is truncated: it has only {} bytes", file.size());
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > file.size() - sizeof length) {
    fail("the file is truncated, or is not safetensors: it has {} bytes, and claims a header of {}", file.size(),
         length);
  }
  if (length > kMaxSafetensorsHeaderBytes) {
    fail("the header is corrupt, or larger than the limit of {}", formatted_bytes(kMaxSafetensorsHeaderBytes));
  }
  return first_bytes(file, sizeof length + length).erase(0, sizeof length);
}

// Here a block's codes are in order, two a byte. GGUF has its scale, and then code i with code i + 16.
Tensor mxfp4_tensor(const Tensor& blocks, const Tensor& scales) {
  constexpr int kCodeBytes = 16;
  Shape shape = scales.shape;
  shape.push_back(kCodeBytes);
  if (blocks.shape != shape || scales.shape.empty() || scales.type_name != "U8") {
    fail("tensor {} has shape [{}], which does not fit {} scales of [{}]", blocks.name, joined(blocks.shape),
         scales.type_name, joined(scales.shape));
  }
  shape.pop_back();
  shape.back() *= 2 * kCodeBytes;
  const auto read_rows = [blocks, scales](int64_t first_row, std::span<std::byte> out) {
    std::vector<std::byte> exponents(out.size() / (kCodeBytes + 1)), codes(exponents.size() * kCodeBytes);
    scales.read_rows(first_row, exponents);
    blocks.read_rows(first_row * scales.columns(), codes);
    std::byte* next = out.data();
    for (size_t block = 0; block < exponents.size(); ++block) {
      *next++ = exponents[block];
      for (int i = 0; i < kCodeBytes / 2; ++i) {
        const std::byte low = codes[block * kCodeBytes + i], high = codes[block * kCodeBytes + kCodeBytes / 2 + i];
        *next++ = (low & std::byte{0x0F}) | high << 4;
        *next++ = low >> 4 | (high & std::byte{0xF0});
      }
    }
  };
  return {blocks.name, find_storage_type("MXFP4"), "MXFP4", shape, read_rows};
}

}  // namespace

void join_mxfp4(Tensors& tensors) {
  constexpr std::string_view kBlocks = "_blocks";
  for (auto& [name, tensor] : tensors) {
    if (!name.ends_with(kBlocks) || tensor.type_name != "U8") continue;
    const auto scales = tensors.find(name.substr(0, name.size() - kBlocks.size()) + "_scales");
    if (scales == tensors.end()) fail("tensor {} has no scales", name);
    tensor = mxfp4_tensor(tensor, scales->second);
    tensors.erase(scales);
  }
}

Tensors read_safetensors(const std::filesystem::path& file) {
  const auto opened = open_model_file(file);
  return within(file.string(), [&] {
    const std::string header = read_header(*opened);
    simdjson::dom::parser parser;
    std::vector<StoredTensor> stored;
    for (const auto member : expect<simdjson::dom::object>(parser.parse(header), "the header")) {
      if (member.key == "__metadata__") continue;
      if (stored.size() == kMaxTensors) fail("there are more tensors than the limit of {}", kMaxTensors);
      stored.push_back(within(member.key, [&] { return read_entry(member.key, member.value); }));
    }
    Tensors tensors;
    add_tensors(opened, sizeof(uint64_t) + header.size(), std::move(stored), tensors);
    return tensors;
  });
}

std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& file) {
  const auto opened = open_model_file(file);
  return within(file.string(), [&] {
    simdjson::dom::parser parser;
    const auto header = expect<simdjson::dom::object>(parser.parse(read_header(*opened)), "the header");
    std::map<std::string, std::string> metadata;
    if (header["__metadata__"].error() != simdjson::SUCCESS) return metadata;
    for (const auto member : expect<simdjson::dom::object>(header["__metadata__"], "__metadata__")) {
      metadata.emplace(member.key, expect<std::string_view>(member.value, "__metadata__"));
    }
    return metadata;
  });
}

std::map<std::string, std::vector<std::string>> read_safetensors_index(const std::filesystem::path& index) {
  const std::string text = open_model_file(index)->read_to_end(kMaxSafetensorsHeaderBytes);
  return within(index.string(), [&] {
    simdjson::dom::parser parser;
    const auto root = expect<simdjson::dom::object>(parser.parse(text), "the index");
    std::map<std::string, std::vector<std::string>> shards;
    for (const auto member : expect<simdjson::dom::object>(root["weight_map"], "weight_map")) {
      const auto shard = expect<std::string_view>(member.value, "weight_map");
      if (shard.find('/') != std::string_view::npos) fail("the shard {} is not in the index's own folder", shard);
      shards[std::string(shard)].emplace_back(member.key);
    }
    return shards;
  });
}

Tensors read_sharded_safetensors(const std::filesystem::path& index) {
  Tensors tensors;
  for (const auto& [shard, names] : read_safetensors_index(index)) {
    const auto path = index.parent_path() / shard;
    if (!std::filesystem::exists(path)) {
      fail(Error::Kind::kNotFound, "a shard that {} lists is missing: {}", index.filename().string(), path.string());
    }
    Tensors found = read_safetensors(path);
    for (const std::string& name : names) {
      if (!found.contains(name)) fail("{} lacks the tensor {}, which the index puts there", path.string(), name);
    }
    tensors.merge(found);
    if (!found.empty()) fail("{}: the tensor {} is in another shard too", path.string(), found.begin()->first);
  }
  return tensors;
}

}  // namespace ingot
