#include "cli/model_arguments.h"

#include <algorithm>

#include "api/settings.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/progress_bar.h"

namespace ingot::cli {
namespace {

// [NAME=]PATH[:SCALE], where a path that exists is taken whole.
AdapterOption parse_adapter(std::string text) {
  AdapterOption option;
  if (const size_t colon = text.rfind(':'); colon != std::string::npos && !std::filesystem::exists(text)) {
    if (const std::optional<float> scale = parse_number<float>(text.substr(colon + 1))) {
      require_between("an adapter's scale", *scale, -1000, 1000);
      option.scale = *scale;
      text.resize(colon);
    }
  }
  const size_t sign = std::filesystem::exists(text) ? std::string::npos : text.find('=');
  option.path = text.substr(sign + 1);
  if (sign != std::string::npos) option.name = text.substr(0, sign);
  return option;
}

}  // namespace

std::vector<Argument> ModelArguments::around(const std::vector<Argument>& own, const std::vector<std::string>& only) {
  std::vector<Argument> all = {
      {"MODEL", &name_, "A GGUF file, a checkpoint folder, or a Hugging Face name: owner/repo[:Q4_K_M]", true}};
  std::ranges::copy(own, std::back_inserter(all));
  std::ranges::copy_if(shared(), std::back_inserter(all), [&](const Argument& option) {
    return only.empty() || std::ranges::count(only, option.name) > 0;
  });
  return all;
}

std::vector<Argument> ModelArguments::shared() {
  return {
      {"--device", &device_, "auto, or one that `ingot devices` lists"},
      {"--threads", &threads_, "CPU threads (default: the physical cores)"},
      {"--context", &context_, "The most tokens in a prompt and its answer (default: the model's own, or what fits)"},
      {"--kv", &cache_type_, "How keys and values are kept: f32, f16, q8, q4 or tiered"},
      {"--memory", &memory_, "The most to take of the device's memory, such as 6GB"},
      {"--draft", &draft_, "Guess tokens, which changes only the speed: off, auto (from earlier text), mtp or a MODEL"},
      {"--cache-folder", &cache_folder_, "Keep what prompts computed here, so that it outlives the process"},
      {"--cache-disk", &cache_disk_, "The most for that folder (default: 16GB)"},
      {"--cache-memory", &cache_memory_,
       "Host memory for what leaves the device (default: 0; beside a GPU, a quarter)"},
      {"--lora", &adapters_, "A PEFT, MLX or GGUF adapter, as PATH or PATH:SCALE; may be repeated"},
      {"--quantize", &quantize_, "Quantise at load, to a type that `ingot convert` takes, such as q4_k_m"},
      {"--calibrate", &calibrate_, "A text like those that the model will meet, which makes quantising more accurate"},
      {"--override", &overrides_, "A type for some matrices, such as 'blk.*.ffn_down.*=q6_k'; may be repeated"},
      {"--overlay", &overlay_, "A DWQ file whose matrices replace a GGUF's"},
      {"--expect", &expect_, "Refuse any model that has another fingerprint"},
      {"--chat-template", &chat_template_, "A Jinja file to use in place of the model's template"},
      {"--mmproj", &projector_, "A GGUF's vision tower (default: the mmproj file beside it)"},
      {"--image-tokens", &image_tokens_, "The most tokens for one image, where the model takes any size"},
      {"--architecture", &architecture_, "A model document to use in place of the family's"},
  };
}

ModelOptions ModelArguments::options() const {
  ModelOptions options{.architecture = architecture_, .chat_template = chat_template_};
  options.engine = {.device = device_, .threads = threads_.value_or(0), .context = context_};
  options.projector = projector_;
  options.image_tokens = image_tokens_;
  options.engine.on_progress = progress_bar();
  options.engine.on_notice = tell;
  set_draft(options, draft_);
  ColdCacheOptions& cold = options.engine.cold_cache;
  if (cache_folder_ == "") fail("--cache-folder takes a folder, and is empty");
  if (cache_disk_ && !cache_folder_) fail("--cache-disk needs a --cache-folder");
  cold.folder = cache_folder_;
  if (cache_disk_) cold.disk = parse_size("--cache-disk", *cache_disk_);
  if (cache_memory_) cold.memory = parse_size("--cache-memory", *cache_memory_);
  if (cache_type_) options.engine.cache_type = parse_cache_type("--kv", *cache_type_);
  if (memory_) options.engine.memory = parse_size("--memory", *memory_);
  std::ranges::transform(adapters_, std::back_inserter(options.adapters), parse_adapter);
  if (quantize_ == "") fail("--quantize needs a type");
  options.recipe = {quantize_.value_or(""), overrides_, calibrate_};
  options.overlay = overlay_;
  options.expected_fingerprint = expect_;
  return options;
}

}  // namespace ingot::cli
