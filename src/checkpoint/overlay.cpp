// DWQ overlays.
#include <charconv>
#include <numeric>

#include "base/error.h"
#include "checkpoint/packed_tensors.h"
#include "checkpoint/safetensors.h"

namespace ingot {
namespace {

void replace(Checkpoint& checkpoint, const std::string& name, Tensor tensor) {
  const auto found = checkpoint.tensors.find(name);
  if (found == checkpoint.tensors.end()) fail("it is for another model: this one has no tensor {}", name);
  if (found->second.shape != tensor.shape) {
    fail("it is for another model: its {} has shape [{}], and not [{}]", name, joined(tensor.shape),
         joined(found->second.shape));
  }
  tensor.name = name;
  found->second = std::move(tensor);
}

// `stem` is such as "blk.3.ffn_gate_up".
void replace_experts(Checkpoint& checkpoint, const std::string& stem, const std::map<int, Tensor>& experts) {
  constexpr std::string_view kBoth = "gate_up";
  const std::string name = stem + "_exps.weight";
  const bool splits = stem.ends_with(kBoth) && !checkpoint.tensors.contains(name);
  for (int half = 0; half < (splits ? 2 : 1); ++half) {
    std::vector<Tensor> matrices;
    for (const auto& [index, matrix] : experts) {
      if (index != matrices.size()) fail("it lacks expert {} of {}", matrices.size(), stem);
      std::vector<int64_t> rows(matrix.rows() / 2);
      std::iota(rows.begin(), rows.end(), half * rows.size());
      matrices.push_back(splits ? select_rows(matrix, rows) : matrix);
    }
    const std::string part =
        formatted("{}{}_exps.weight", stem.substr(0, stem.size() - kBoth.size()), half ? "up" : "gate");
    replace(checkpoint, splits ? part : name, stacked(name, matrices));
  }
}

}  // namespace

void apply_overlay(Checkpoint& checkpoint, const std::filesystem::path& overlay) {
  Tensors tensors = read_safetensors(overlay);
  std::map<std::string, std::string> metadata = read_safetensors_metadata(overlay);
  within("the overlay " + overlay.string(), [&] {
    if (checkpoint.format != Checkpoint::Format::kGguf) fail("it needs a GGUF under it");
    if (metadata["format"] != "mlx-affine-dwq-v1")
      fail("its format is '{}', not mlx-affine-dwq-v1", metadata["format"]);
    Json settings = {{"bits", 4U}, {"group_size", 32U}};
    for (auto& [key, value] : settings.items()) {
      if (metadata.contains(key)) value = parse_json(metadata[key], key);
    }
    std::map<std::string, std::map<int, Tensor>> stacks;
    for (const std::string& stem : stems(tensors, ".scales")) {
      const Tensor matrix = within(stem, [&] { return take_mlx(tensors, stem, settings); });
      const size_t dot = stem.rfind('.');
      int expert = 0;
      if (const char* end = stem.data() + stem.size(); std::from_chars(&stem[dot + 1], end, expert).ptr == end) {
        stacks[stem.substr(0, dot)][expert] = matrix;
      } else {
        replace(checkpoint, stem + ".weight", matrix);
      }
    }
    if (!tensors.empty()) fail("its tensor {} is part of no triple", tensors.begin()->first);
    for (const auto& [stem, experts] : stacks) replace_experts(checkpoint, stem, experts);
  });
}

}  // namespace ingot
