#include "checkpoint/packed_tensors.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "quant/mlx_types.h"
#include "quant/small_floats.h"
#include "quant/trellis.h"

namespace ingot {
namespace {

Shape with_columns(Shape shape, int64_t columns) {
  shape.back() = columns;
  return shape;
}

void require(const Tensor& tensor, std::string_view type, const Shape& shape) {
  if (tensor.type_name == type && tensor.shape == shape) return;
  fail("tensor {} is {} of shape [{}], but {} of [{}] is needed", tensor.name, tensor.type_name, joined(tensor.shape),
       type, joined(shape));
}

Tensor take(Tensors& tensors, const std::string& name) {
  auto node = tensors.extract(name);
  if (node.empty()) fail("tensor {} is missing", name);
  if (node.mapped().rows() == 0 || node.mapped().columns() == 0) fail("tensor {} is empty", name);
  return std::move(node.mapped());
}

// Each block takes the next so many bytes from each part in turn.
Tensor woven(std::string name, const StorageType& type, Shape shape, std::vector<std::pair<Tensor, int>> parts) {
  const auto read_rows = [&type, parts = std::move(parts)](int64_t first_row, std::span<std::byte> out) {
    const size_t blocks = out.size() / type.block_bytes;
    std::vector<std::byte> stored;
    int at = 0;
    for (const auto& [part, size] : parts) {
      stored.resize(blocks * size);
      part.read_rows(first_row, stored);
      for (size_t i = 0; i < blocks; ++i) std::memcpy(&out[i * type.block_bytes + at], &stored[i * size], size);
      at += size;
    }
  };
  return {std::move(name), &type, std::string(type.name), std::move(shape), read_rows};
}

struct MlxModule {
  std::string mode;
  int bits = 0, group = 0;
  Tensor codes, scales;

  // Of the weights, once the codes are seen to fit the scales.
  Shape shape() const {
    if (scales.shape.size() < 2) fail("tensor {} must have a row of scales for each row of weights", scales.name);
    require(codes, "U32", with_columns(scales.shape, scales.columns() * group * bits / 32));
    if (scales.columns() * group % 32 != 0) fail("the rows of tensor {} are no multiple of 32", codes.name);
    return with_columns(scales.shape, scales.columns() * group);
  }
};

Tensor affine(const MlxModule& module, const Tensor& biases) {
  const StorageType& floats = module.scales.storage();
  const StorageType* type = affine_type(module.bits, module.group, floats);
  if (type == nullptr) fail("{} bits in groups of {} are not supported", module.bits, module.group);
  require(biases, floats.name, module.scales.shape);
  const int float_bytes = floats.block_bytes;
  return woven(module.codes.name, *type, module.shape(),
               {{module.scales, float_bytes}, {biases, float_bytes}, {module.codes, module.group * module.bits / 8}});
}

Tensor float_mode(const MlxModule& module) {
  const bool is_nv = module.mode == "nvfp4", is_byte = module.mode == "mxfp8";
  if (!is_nv && !is_byte && module.mode != "mxfp4") fail("the mode {} is not supported", module.mode);
  if (module.bits != (is_byte ? 8 : 4) || module.group != (is_nv ? 16 : 32)) {
    fail("{} cannot have {} bits in groups of {}", module.mode, module.bits, module.group);
  }
  require(module.scales, "U8", module.scales.shape);
  if (!is_byte) {
    return woven(module.codes.name, is_nv ? kMlxNvfp4 : kMlxMxfp4, module.shape(),
                 {{module.scales, is_nv ? 2 : 1}, {module.codes, 16}});
  }
  // BF16 holds each product exactly.
  return computed_tensor(module.codes.name, kBF16, module.shape(), [module](int64_t row, std::span<float> out) {
    const auto codes = row_bytes(module.codes, row, out.size()),
               scales = row_bytes(module.scales, row, out.size() / 32);
    for (size_t i = 0; i < out.size(); ++i) out[i] = float_from_e4m3(codes[i]) * float_from_e8m0(scales[i / 32]);
  });
}

// mlx-bun's rings hold 256 weights. A matrix of codes has one scale a row; a stack is one whose rows are cut in pieces.
Tensor trellis_weights(const MlxModule& module, const Json& settings) {
  constexpr int kRing = 256;
  const Json axis = settings.value("axis", Json());
  if (settings.value("L", Json()) != trellis::kStateBits || settings.value("code", Json()) != "1mad" ||
      (axis != 0 && axis != 1) || module.group != kRing || module.bits > 8) {
    fail("the trellis {} at {} bits in groups of {} is not supported", json_text(settings), module.bits, module.group);
  }
  const Tensor& codes = module.codes;
  const int64_t rows = module.scales.columns(), pieces = codes.shape.size() == 3 ? codes.shape[0] : 1;
  const int64_t piece_bytes = codes.columns() * 4, ring_bytes = kRing * module.bits / 8;
  require(module.scales, module.scales.storage().name, {rows});
  require(codes, "U32", codes.shape.size() == 3 ? Shape{pieces, rows, codes.columns()} : Shape{rows, codes.columns()});
  if (piece_bytes % ring_bytes != 0) fail("the rows of tensor {} are not whole blocks", codes.name);

  const auto compute = [=, bits = module.bits, scales = module.scales.floats()](int64_t row, std::span<float> out) {
    float* next = out.data();
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const std::vector<uint8_t> bytes = row_bytes(codes, piece * rows + row, piece_bytes);
      for (int64_t i = 0; i < piece_bytes / ring_bytes * kRing; ++i) {
        const uint32_t state = trellis::state_at(&bytes[i / kRing * ring_bytes], kRing, bits, i % kRing);
        *next++ = (trellis::hash(state) - 510) / trellis::kHashDeviation * scales[row];
      }
    }
  };
  const Tensor stored = computed_tensor(codes.name, kF16, {rows, pieces * piece_bytes / ring_bytes * kRing}, compute);
  return axis == 0 ? transposed(stored) : stored;
}

int small_count(const Json& value, std::string_view name) { return json_integer(value, name, 1, 1024); }

void join_mlx(Tensors& tensors, const Json& settings) {
  for (const std::string& stem : stems(tensors, ".scales")) {
    Json own = Json::object();
    for (const std::string key : {"bits", "group_size", "mode", "trellis"}) {
      if (settings.contains(key)) own[key] = settings[key];
    }
    // A module's own settings that name no mode mean affine, as the arguments of MLX's quantize do.
    if (const Json* given = find_member(settings, stem); given != nullptr && given->is_object()) {
      own.erase("mode");
      own.update(*given);
    }
    tensors[stem + ".weight"] = within("the quantization of " + stem, [&] { return take_mlx(tensors, stem, own); });
  }
}

// One scale serves the whole matrix, a row, or a block of `block` rows and columns.
Tensor fp8_weights(const Tensor& codes, const Tensor& scales, Shape block) {
  if (codes.shape.size() < 2) fail("tensor {} is no matrix", codes.name);
  const int64_t rows = codes.shape.end()[-2], columns = codes.columns(), matrices = codes.rows() / rows;
  const int64_t count = scales.rows() * scales.columns();
  const auto blocks_in = [](int64_t size, int64_t step) { return (size + step - 1) / step; };
  if (block.empty()) block = {count == matrices ? rows : 1, columns};
  const int64_t down = blocks_in(rows, block[0]), across = blocks_in(columns, block[1]);
  if (count != matrices * down * across) {
    fail("tensor {} has shape [{}], which does not fit [{}] in blocks of [{}]", scales.name, joined(scales.shape),
         joined(codes.shape), joined(block));
  }
  std::array<float, 256> values{};
  for (int i = 0; i < 256; ++i) values[i] = codes.type_name == "F8_E4M3" ? float_from_e4m3(i) : float_from_e5m2(i);
  return computed_tensor(codes.name, kF16, codes.shape, [=, factors = scales.floats()](int64_t row, auto out) {
    const std::vector<uint8_t> bytes = row_bytes(codes, row, columns);
    const float* factor = &factors[(row / rows * down + row % rows / block[0]) * across];
    for (int64_t first = 0; first < columns; first += block[1], ++factor) {
      for (int64_t i = first; i < std::min(columns, first + block[1]); ++i) out[i] = values[bytes[i]] * *factor;
    }
  });
}

// Transformers states the block for the whole model, and compressed-tensors for each group of modules.
Shape fp8_block(const Json& settings) {
  const Json* block = find_member(settings, "weight_block_size");
  if (const Json* groups = find_member(settings, "config_groups")) {
    for (const Json& group : *groups) {
      const Json* weights = find_member(group, "weights");
      if (block == nullptr && weights != nullptr) block = find_member(*weights, "block_structure");
    }
  }
  if (block == nullptr) return {};
  if (!block->is_array() || block->size() != 2) fail("an FP8 block must be two sizes, not {:.40}", json_text(*block));
  return {small_count((*block)[0], "rows"), small_count((*block)[1], "columns")};
}

void join_fp8(Tensors& tensors, const Json& settings) {
  const Shape block = fp8_block(settings);
  for (const std::string_view suffix : {"_scale_inv", "_scale"}) {
    for (const std::string& name : stems(tensors, suffix)) {
      const auto codes = tensors.find(name);
      if (codes == tensors.end() || (codes->second.type_name != "F8_E4M3" && codes->second.type_name != "F8_E5M2"))
        continue;
      const Tensor scales = take(tensors, name + std::string(suffix));
      tensors[name] = fp8_weights(take(tensors, name), scales, block);
    }
  }
  // These are for rounding activations, keys and values to 8 bits too, which Ingot does not.
  for (const std::string suffix : {".input_scale", ".activation_scale", ".k_scale", ".v_scale", ".kv_scale"}) {
    for (const std::string& stem : stems(tensors, suffix)) tensors.erase(stem + suffix);
  }
}

bool is_fp8(const Json& settings) {
  const Json method = settings.value("quant_method", Json()), format = settings.value("format", Json());
  const Json* transforms = find_member(settings, "transform_config");
  if (transforms != nullptr && !transforms->empty()) return false;
  return method == "fp8" ||
         (method == "compressed-tensors" && (format == "float-quantized" || format == "naive-quantized"));
}

}  // namespace

std::vector<std::string> stems(const Tensors& tensors, std::string_view suffix) {
  std::vector<std::string> found;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(suffix)) found.push_back(name.substr(0, name.size() - suffix.size()));
  }
  return found;
}

Tensor take_mlx(Tensors& tensors, const std::string& stem, const Json& settings) {
  const Json mode = settings.value("mode", Json("affine"));
  const MlxModule module{.mode = mode.is_string() ? mode.get<std::string>() : json_text(mode),
                         .bits = small_count(settings.value("bits", Json()), "bits"),
                         .group = small_count(settings.value("group_size", Json()), "group_size"),
                         .codes = take(tensors, stem + ".weight"),
                         .scales = take(tensors, stem + ".scales")};
  if (module.mode == "affine") return affine(module, take(tensors, stem + ".biases"));
  if (module.mode != "trellis") return float_mode(module);
  const Json* code = find_member(settings, "trellis");
  return trellis_weights(module, code != nullptr && code->is_object() ? *code : Json::object());
}

std::vector<uint8_t> row_bytes(const Tensor& tensor, int64_t row, int64_t size) {
  std::vector<uint8_t> bytes(size);
  tensor.read_rows(row, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void narrow(const StorageType& type, std::span<const float> values, std::span<std::byte> out) {
  if (&type == &kF32) return void(std::ranges::copy(std::as_bytes(values), out.begin()));
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t bits = &type == &kF16 ? f16_from_float(values[i]) : bf16_from_float(values[i]);
    if (&type == &kF16 && (bits & 0x7FFF) == 0x7C00) fail("the value {} is too large for F16", values[i]);
    std::memcpy(&out[2 * i], &bits, 2);
  }
}

Tensor computed_tensor(std::string name, const StorageType& type, Shape shape, ComputeRow compute) {
  Tensor tensor{std::move(name), &type, std::string(type.name), std::move(shape)};
  tensor.read_rows = [&type, place = "tensor " + tensor.name, columns = tensor.columns(),
                      compute = std::make_shared<ComputeRow>(std::move(compute))](int64_t row,
                                                                                  std::span<std::byte> out) {
    std::vector<float> values(columns);
    for (; !out.empty(); out = out.subspan(type.bytes(columns))) {
      (*compute)(row++, values);
      within(place, [&] { narrow(type, values, out); });
    }
  };
  return tensor;
}

void join_packed_tensors(Checkpoint& checkpoint) {
  const Json* found = find_member(checkpoint.config, "quantization");
  if (found == nullptr) found = find_member(checkpoint.config, "quantization_config");
  if (found == nullptr || !found->is_object()) return;
  const bool is_mlx = checkpoint.config.contains("quantization") || !found->contains("quant_method");
  if (!is_mlx && !is_fp8(*found)) return;
  within(checkpoint.path.string(), [&] { (is_mlx ? join_mlx : join_fp8)(checkpoint.tensors, *found); });
  for (const std::string key : {"quantization", "quantization_config"}) {
    checkpoint.config.erase(key);
    if (find_member(checkpoint.config, "text_config") != nullptr && checkpoint.config["text_config"].is_object())
      checkpoint.config["text_config"].erase(key);
  }
}

}  // namespace ingot
