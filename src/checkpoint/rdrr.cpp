#include "checkpoint/rdrr.h"

#include <algorithm>

#include "base/embedded_file.h"
#include "base/error.h"
#include "base/sha256.h"
#include "base/thread_pool.h"
#include "checkpoint/doppler_hash.h"
#include "checkpoint/packed_tensors.h"
#include "checkpoint/stored_tensors.h"
#include "quant/mlx_types.h"

namespace ingot {

std::span<const EmbeddedFile> rdrr_templates();

namespace {

namespace fs = std::filesystem;
using Shards = std::vector<std::shared_ptr<const File>>;

// The first of `keys` that the object has.
const Json& member(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const Json* value = find_member(object, key)) return *value;
  }
  fail("{} is missing", *keys.begin());
}

int64_t count_of(const Json& object, std::initializer_list<std::string_view> keys) {
  return json_integer(member(object, keys), *keys.begin());
}

std::string file_name(const Json& value) {
  std::string name = value;
  if (name.find('/') != std::string::npos) fail("the file {} is not in the manifest's own folder", name);
  return name;
}

Shards open_shards(const fs::path& folder, const Json& manifest) {
  const Json& listed = member(manifest, {"shards"});
  Shards shards;
  for (const Json& entry : listed) {
    if (entry.value("index", Json(shards.size())) != shards.size()) fail("shard {} is out of order", shards.size());
    const File& file =
        *shards.emplace_back(open_model_file(folder / file_name(member(entry, {"filename", "fileName"}))));
    if (const int64_t size = count_of(entry, {"size"}); size != file.size()) {
      fail("{} has {} bytes, and not {}", file.path().string(), file.size(), size);
    }
  }
  ThreadPool().run(shards.size(), [&](int index, int /*thread*/) {
    const Json* own = find_member(listed[index], "hashAlgorithm");
    const std::string algorithm = own != nullptr ? *own : member(manifest, {"hashAlgorithm"});
    if (algorithm != "sha256" && algorithm != "blake3") fail("the hashAlgorithm {} is not supported", algorithm);
    const std::string expected = member(listed[index], {"hash", "blake3"});
    const File& file = *shards[index];
    const std::string found = algorithm == "sha256" ? sha256(file, 0, file.size()) : doppler::hash(file);
    if (found != expected && algorithm + ":" + found != expected) {
      fail("{} is damaged: its {} is {}, and not {}", file.path().string(), algorithm, found, expected);
    }
  });
  return shards;
}

// A tensor's bytes, wherever they lie.
class Spans {
 public:
  Spans(const Shards& shards, const Json& entry) {
    for (const Json& span : find_member(entry, "spans") != nullptr ? entry["spans"] : Json::array({entry})) {
      const int64_t index = count_of(span, {"shardIndex", "shard"});
      const int64_t offset = count_of(span, {"offset"}), size = count_of(span, {"size"});
      if (index >= shards.size() || offset + size > shards[index]->size()) fail("it runs past shard {}", index);
      spans_.push_back({shards[index], offset, size});
      size_ += size;
    }
  }

  int64_t size() const { return size_; }

  void read(int64_t at, std::span<std::byte> out) const {
    for (const auto& [file, offset, size] : spans_) {
      const int64_t count = std::clamp<int64_t>(size - at, 0, out.size());
      file->read(offset + at, out.first(count));
      out = out.subspan(count);
      at = std::max<int64_t>(0, at - size);
    }
  }

  // The bytes as a tensor, which they must fill.
  Tensor as(const std::string& name, FileType type, const Shape& shape) const {
    const int64_t bytes = StoredTensor{name, type, {shape.begin(), shape.end()}}.bytes();
    if (bytes != size_) fail("it has {} bytes, but {} of [{}] takes {}", size_, type.name, joined(shape), bytes);
    Tensor tensor{name, find_storage_type(type.name), std::string(type.name), shape};
    tensor.read_rows = [spans = *this, row_size = tensor.columns() / type.block_values * type.block_bytes](
                           int64_t row, std::span<std::byte> out) { spans.read(row * row_size, out); };
    return tensor;
  }

 private:
  struct Span {
    std::shared_ptr<const File> file;
    int64_t offset, size;
  };

  std::vector<Span> spans_;
  int64_t size_ = 0;
};

// Groups of 32 four-bit codes, each with an f32 scale and bias. `fill` is given a row, and writes its blocks.
Tensor four_bit_groups(const std::string& name, const Shape& shape, std::function<void(int64_t, std::byte*)> fill) {
  const StorageType& type = *affine_type(4, 32, kF32);
  return {name, &type, std::string(type.name), shape,
          [fill = std::move(fill), size = type.bytes(shape.back())](int64_t row, std::span<std::byte> out) {
            for (size_t at = 0; at < out.size(); at += size) fill(row++, &out[at]);
          }};
}

std::byte* put_scale_and_bias(std::byte* out, float scale, float bias) {
  const std::array both = {scale, bias};
  return std::ranges::copy(std::as_bytes(std::span(both)), out).out;
}

// Q4_K rows whose last block is only partly used. They stay quantised, without loss.
Tensor without_padding(const Tensor& padded, const Shape& shape) {
  return four_bit_groups(padded.name, shape, [padded, groups = shape.back() / 32](int64_t row, std::byte* out) {
    const std::vector<uint8_t> bytes = row_bytes(padded, row, padded.row_bytes());
    LoweredRows lowered;
    lower(kQ4_K, std::as_bytes(std::span(bytes)), lowered);
    for (int64_t group = 0; group < groups; ++group) {
      out = put_scale_and_bias(out, lowered.scales[group / 8] * lowered.sub_scales[group],
                               -lowered.offsets[group / 8] * lowered.sub_offsets[group]);
      const uint8_t* codes = &lowered.codes[32 * group];
      for (int i = 0; i < 32; i += 2) *out++ = static_cast<std::byte>(codes[i] | codes[i + 1] << 4);
    }
  });
}

// Each row has blocks of its own, or the whole tensor is one run of them. By column, the transpose is packed so.
Tensor q4_k_tensor(const std::string& name, const Spans& spans, Shape shape, bool by_column) {
  constexpr FileType kBlocks{"Q4_K", 256, 144};
  if (by_column) std::swap(shape.end()[-2], shape.back());
  const int64_t columns = shape.back(), rows = Tensor{.shape = shape}.rows();
  const auto blocks_for = [](int64_t values) { return (values + 255) / 256; };
  const int64_t stride = spans.size() < rows * blocks_for(columns) * 144 ? columns : blocks_for(columns) * 256;
  if (!by_column && stride % 256 == 0 && columns % 32 == 0) {
    return stride == columns ? spans.as(name, kBlocks, shape)
                             : without_padding(spans.as(name, kBlocks, {rows, stride}), shape);
  }
  const Tensor blocks = spans.as(name, kBlocks, {blocks_for(rows * stride), 256});
  const Tensor decoded = computed_tensor(name, kF16, shape, [=](int64_t row, std::span<float> out) {
    const int64_t skipped = row * stride % 256;
    std::vector<float> values(blocks_for(skipped + columns) * 256);
    blocks.read_floats(row * stride / 256, values);
    std::copy_n(&values[skipped], columns, out.begin());
  });
  return by_column ? transposed(decoded) : decoded;
}

Tensor read_tensor(const std::string& name, const Json& entry, const Shards& shards) {
  if (find_member(entry, "sourceTransform") != nullptr) fail("a sourceTransform is not supported");
  const Spans spans(shards, entry);
  Shape shape;
  for (const Json& size : member(entry, {"shape"})) shape.push_back(json_integer(size, "a dimension"));
  if (shape.size() > kMaxTensorDimensions) fail("it has {} dimensions", shape.size());
  const bool is_matrix = StoredTensor{name, {"", 1, 1}, {shape.begin(), shape.end()}}.bytes() > 0 && shape.size() > 1;
  const std::string type = member(entry, {"dtype"});
  const Json* layout = find_member(entry, "layout");
  const bool by_column = layout != nullptr && (*layout == "col" || *layout == "column");
  if (is_matrix && (type == "Q4_K_M" || type == "Q4_K")) return q4_k_tensor(name, spans, shape, by_column);
  if (by_column) fail("the layout {} is supported only for Q4_K", json_text(*layout));
  if (is_matrix && type == "W4A16") return spans.as(name, {"W4A16", 32, 16}, shape);
  const StorageType* known = find_storage_type(type);
  if (known == nullptr) return {.name = name, .type_name = type, .shape = shape};
  return spans.as(name, {known->name, known->block_values, known->block_bytes}, shape);
}

// W4A16's codes are 8 too large, and its scales are a tensor of their own.
void join_companions(const std::string& name, const Json& entry, Tensors& tensors) {
  std::optional<Tensor> scales;
  for (const Json& companion : member(member(entry, {"storage"}), {"companions"})) {
    const auto node = tensors.extract(member(companion, {"tensorId"}).get<std::string>());
    if (!node.empty() && member(companion, {"role"}) == "scales") scales = node.mapped();
  }
  const auto found = tensors.find(name);
  if (found == tensors.end() || !scales || scales->rows() != found->second.rows() ||
      scales->columns() * 32 != found->second.columns()) {
    fail("it has no scales that fit it");
  }
  found->second =
      four_bit_groups(name, found->second.shape, [codes = found->second, scales](int64_t row, std::byte* out) {
        std::vector<float> factors(scales->columns());
        scales->read_floats(row, factors);
        const std::vector<uint8_t> bytes = row_bytes(codes, row, 16 * factors.size());
        for (size_t group = 0; group < factors.size(); ++group, out += 16) {
          out = put_scale_and_bias(out, factors[group], -8 * factors[group]);
          std::memcpy(out, &bytes[16 * group], 16);
        }
      });
}

Tensors read_tensors(const fs::path& folder, const Json& manifest) {
  const Shards shards = open_shards(folder, manifest);
  const Json* own = find_member(manifest, "tensors");
  const Json table = own != nullptr ? *own : read_json_file(folder / file_name(member(manifest, {"tensorsFile"})));
  Tensors tensors;
  for (const auto& [name, entry] : table.items()) {
    tensors[name] = within("tensor " + name, [&] { return read_tensor(name, entry, shards); });
  }
  for (const auto& [name, entry] : table.items()) {
    if (entry["dtype"] == "W4A16") within("tensor " + name, [&] { join_companions(name, entry, tensors); });
  }
  return tensors;
}

// A manifest only names its template.
std::optional<std::string> chat_template(const Json& manifest) {
  const Json* chat = find_member(member(manifest, {"inference"}), "chatTemplate");
  if (chat == nullptr || find_member(*chat, "type") == nullptr || chat->value("enabled", Json()) == false) return {};
  for (const EmbeddedFile& file : rdrr_templates()) {
    if (file.name != (*chat)["type"].get<std::string>() + ".jinja") continue;
    const bool thinks = chat->value("thinking", Json()) == true;
    return formatted("{{%- set thinks = enable_thinking | default({}) -%}}\n{}", thinks, file.text);
  }
  return "{{ raise_exception('the manifest names a chat template that is not supported: use --chat-template') }}";
}

Checkpoint read_manifest(const fs::path& folder, Json manifest, Checkpoint::Parts parts) {
  if (member(manifest, {"version"}) != 1) fail("version {:.40} is not supported", json_text(manifest["version"]));
  Checkpoint checkpoint{.path = folder, .format = Checkpoint::Format::kSafetensors};
  if (const Json* shared = find_member(manifest, "weightsRef")) {
    checkpoint.path /= member(*shared, {"artifactRoot"}).get<std::string>();
  }
  if (const Json* tokenizer = find_member(manifest, "tokenizer")) {
    for (const auto& [key, usual] : {std::pair{"file", "tokenizer.json"}, {"sentencepieceModel", "tokenizer.model"}}) {
      const Json* name = find_member(*tokenizer, key);
      if (name != nullptr && *name != usual) fail("its tokenizer is {}, but must be named {}", json_text(*name), usual);
    }
  }
  if (parts == Checkpoint::Parts::kAll) checkpoint.tensors = read_tensors(checkpoint.path, manifest);
  if (const auto text = chat_template(manifest)) manifest["tokenizer.chat_template"] = *text;
  for (const char* key : {"tensors", "shards", "integrityExtensions"}) manifest.erase(key);
  manifest["model_type"] = "rdrr";
  checkpoint.config = std::move(manifest);
  return checkpoint;
}

}  // namespace

Checkpoint open_rdrr(const fs::path& folder, Checkpoint::Parts parts) {
  const fs::path path = folder / kRdrrManifest;
  Json manifest = read_json_file(path);
  return within(path.string(), [&] {
    try {
      return read_manifest(folder, std::move(manifest), parts);
    } catch (const Json::exception& error) {
      fail("a field has the wrong type: {}", error.what());
    }
  });
}

}  // namespace ingot
