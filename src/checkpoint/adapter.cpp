#include "checkpoint/adapter.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "checkpoint/gguf.h"
#include "checkpoint/safetensors.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

// How a format names the two halves of an update.
struct Spelling {
  std::string_view prefix, a, b;
  bool transposed = false;
};

constexpr Spelling kPeft = {"base_model.model.", ".lora_A.weight", ".lora_B.weight"};
constexpr Spelling kMlx = {"", ".lora_a", ".lora_b", true};
constexpr Spelling kGguf = {"", ".weight.lora_a", ".weight.lora_b"};

bool is_set(const Json* value) { return value != nullptr && *value != false && !value->empty(); }

float number(const Json* value, std::string_view key, float otherwise) {
  if (value == nullptr) return otherwise;
  if (!value->is_number() || !std::isfinite(value->get<float>()))
    fail("{} must be a number, not {}", key, json_text(*value));
  return value->get<float>();
}

std::string text(const Json& config, std::string_view key) {
  const Json* value = find_member(config, key);
  return value == nullptr ? "" : value->is_string() ? value->get<std::string>() : json_text(*value);
}

[[noreturn]] void refuse_setting(const Json& config, std::string_view key) {
  fail("{} = {} is not supported: only plain LoRA is", key, text(config, key).substr(0, 100));
}

std::map<std::string, LowRank> pair_tensors(const Tensors& tensors, const Spelling& spelling) {
  std::map<std::string, LowRank> updates;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(".base_layer.weight")) continue;  // a copy of the model's own head, which PEFT may add
    const bool is_a = name.ends_with(spelling.a);
    if (!is_a && !name.ends_with(spelling.b)) fail("tensor {} is not half of a linear layer's LoRA update", name);
    if (tensor.shape.size() != 2) fail("tensor {} has shape [{}]: not a matrix", name, joined(tensor.shape));
    tensor.storage();
    std::string module = name.substr(0, name.size() - spelling.a.size());
    if (module.starts_with(spelling.prefix)) module.erase(0, spelling.prefix.size());
    (is_a ? updates[module].a : updates[module].b) = spelling.transposed ? transposed(tensor) : tensor;
  }
  if (updates.empty()) fail("it has no tensors");
  for (const auto& [module, update] : updates) {
    if (update.a.type == nullptr || update.b.type == nullptr) fail("{} has only one of its two matrices", module);
    require_between("the rank of " + module, update.a.rows(), 1, kMaxAdapterRank);
    if (update.a.rows() != update.b.columns()) {
      fail("the matrices of {} have ranks {} and {}", module, update.a.rows(), update.b.columns());
    }
  }
  return updates;
}

// PEFT matches a key as a regular expression, against the module's name or what follows a dot in it.
bool key_names(std::string key, const std::string& module) {
  if (key.find_first_of("*+?|()[]{}$") != std::string::npos)
    fail("alpha_pattern has the regular expression '{}', and only modules' names are supported", key);
  std::erase(key, '\\');
  return key.starts_with('^') ? key.substr(1) == module : ("." + module).ends_with("." + key);
}

float peft_alpha(const Json& config, const std::string& module) {
  if (const Json* pattern = find_member(config, "alpha_pattern")) {
    for (const auto& [key, alpha] : pattern->items()) {
      if (key_names(key, module)) return number(&alpha, "alpha_pattern", 0);
    }
  }
  return number(find_member(config, "lora_alpha"), "lora_alpha", 8);
}

Adapter read_peft(const Json& config, const Tensors& tensors) {
  if (text(config, "peft_type") != "LORA") refuse_setting(config, "peft_type");
  for (const char* key :
       {"use_dora", "use_qalora", "use_bdlora", "lora_bias", "alora_invocation_tokens", "arrow_config", "kasa_config",
        "layer_replication", "target_parameters", "trainable_token_indices"}) {
    if (is_set(find_member(config, key))) refuse_setting(config, key);
  }
  // The other ways to begin change the model's own weights too.
  const std::string start = text(config, "init_lora_weights");
  if (std::ranges::count(std::array{"", "true", "false", "gaussian", "eva", "orthogonal"}, start) == 0)
    refuse_setting(config, "init_lora_weights");

  Adapter adapter{.trained_on = text(config, "base_model_name_or_path"), .updates = pair_tensors(tensors, kPeft)};
  for (auto& [module, update] : adapter.updates) {
    const float rank = update.a.rows();
    update.scale = peft_alpha(config, module) / (is_set(find_member(config, "use_rslora")) ? std::sqrt(rank) : rank);
  }
  return adapter;
}

Adapter read_mlx(const Json& config, const Tensors& tensors) {
  const Json* parameters = find_member(config, "lora_parameters");
  if (parameters == nullptr) fail("its config has neither PEFT's peft_type nor MLX's lora_parameters");
  if (const std::string type = text(config, "fine_tune_type"); !type.empty() && type != "lora")
    refuse_setting(config, "fine_tune_type");
  Adapter adapter{.trained_on = text(config, "model"), .updates = pair_tensors(tensors, kMlx)};
  for (auto& [module, update] : adapter.updates) update.scale = number(find_member(*parameters, "scale"), "scale", 20);
  return adapter;
}

Adapter read_gguf(const Checkpoint& file) {
  const Json& config = file.config;
  if (text(config, "general.type") != "adapter") fail("it is not an adapter: its general.type does not say so");
  if (text(config, "adapter.type") != "lora") refuse_setting(config, "adapter.type");
  constexpr std::array kKnown = {"adapter.type", "adapter.lora.alpha", "adapter.lora.task_name",
                                 "adapter.lora.prompt_prefix"};
  for (const auto& [key, value] : config.items()) {
    if (key.starts_with("adapter.") && std::ranges::count(kKnown, key) == 0 && is_set(&value))
      refuse_setting(config, key);
  }
  Adapter adapter{.trained_on = text(config, "general.base_model.0.name"),
                  .gguf_architecture = text(config, "general.architecture"),
                  .updates = pair_tensors(file.tensors, kGguf)};
  if (adapter.gguf_architecture.empty()) fail("it has no general.architecture");
  const float alpha = number(find_member(config, "adapter.lora.alpha"), "adapter.lora.alpha", 0);
  for (auto& [module, update] : adapter.updates) update.scale = alpha == 0 ? 1 : alpha / update.a.rows();
  return adapter;
}

Adapter read_files(const fs::path& path) {
  const bool is_folder = fs::is_directory(path);
  if (!is_folder && path.extension() != ".safetensors") return read_gguf(open_gguf(path, Checkpoint::Parts::kAll));
  const fs::path folder = is_folder ? path : path.parent_path();
  const Json config = read_json_file(folder / "adapter_config.json");
  const bool is_peft = find_member(config, "peft_type") != nullptr;
  const fs::path weights = is_folder ? folder / (is_peft ? "adapter_model.safetensors" : "adapters.safetensors") : path;
  if (!fs::exists(weights) && fs::exists(folder / "adapter_model.bin"))
    fail("adapter_model.bin is a pickle, which can run code and is never read: convert it to safetensors");
  return (is_peft ? read_peft : read_mlx)(config, read_safetensors(weights));
}

}  // namespace

Adapter read_adapter(const fs::path& path) {
  Adapter adapter = within("adapter " + path.string(), [&] { return read_files(path); });
  adapter.path = path;
  return adapter;
}

}  // namespace ingot
