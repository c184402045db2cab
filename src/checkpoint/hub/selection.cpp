#include "checkpoint/hub/selection.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/hub/url.h"
#include "checkpoint/safetensors.h"

namespace ingot::hub {
namespace {

constexpr std::string_view kSideFiles[] = {"config.json",
                                           "generation_config.json",
                                           "adapter_config.json",
                                           "preprocessor_config.json",
                                           "processor_config.json",
                                           "tokenizer.json",
                                           "tokenizer_config.json",
                                           "special_tokens_map.json",
                                           "added_tokens.json",
                                           "chat_template.jinja",
                                           "chat_template.json",
                                           "modules.json",
                                           "sentence_bert_config.json",
                                           "config_sentence_transformers.json"};

// These say nothing that tokenizer.json does not.
constexpr std::string_view kOlderTokenizerFiles[] = {"tokenizer.model", "spiece.model", "sentencepiece.bpe.model",
                                                     "vocab.txt",       "vocab.json",   "merges.txt"};

constexpr std::string_view kAdapterFile = "adapter_model.safetensors";

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// A stage of a sentence-transformers model has a folder such as 1_Pooling.
bool is_stage_file(std::string_view name, std::string_view file) {
  return name.size() > 2 && name[0] >= '0' && name[0] <= '9' && name[1] == '_' &&
         name.substr(name.find('/') + 1) == file;
}

bool is_side_file(const Listing& listing, std::string_view name) {
  return std::ranges::count(kSideFiles, name) > 0 || is_stage_file(name, "config.json") ||
         (name.starts_with("additional_chat_templates/") && name.ends_with(".jinja")) ||
         (std::ranges::count(kOlderTokenizerFiles, name) > 0 && !listing.files.contains("tokenizer.json"));
}

std::string stem(const std::string& model) {
  const auto shard = ShardName::parse(model);
  return shard ? shard->prefix : model.substr(0, model.rfind('.'));
}

// Q4_K is not a word of "model-Q4_K_M", nor F16 of "model-BF16".
bool has_word(const std::string& model, const std::string& word) {
  const std::string text = lower_case("/" + stem(model) + "/");
  for (size_t at = 0; (at = text.find(lower_case(word), at + 1)) != std::string::npos;) {
    if (has("/-._", text.substr(at - 1, 1)) && has("/-.", text.substr(at + word.size(), 1))) return true;
  }
  return false;
}

std::vector<std::string> tagged(const Listing& listing, const std::string& tag) {
  const std::vector<std::string> models = gguf_models(listing);
  if (std::ranges::count(models, first_shard_name(tag)) > 0) return {first_shard_name(tag)};
  std::vector<std::string> found;
  std::ranges::copy_if(models, std::back_inserter(found), [&](const auto& model) { return has_word(model, tag); });
  // Some repositories have a model both whole and split, or in a plain and a "UD" recipe of one type.
  const auto is_variant = [](const std::string& model) { return has_word(model, "UD"); };
  if (!std::ranges::all_of(found, is_variant)) std::erase_if(found, is_variant);
  std::erase_if(found, [&](const auto& model) {
    return ShardName::parse(model) && listing.files.contains(stem(model) + ".gguf");
  });
  return found;
}

std::string choose_gguf(const Listing& listing, const ModelName& name) {
  const std::vector<std::string> models = gguf_models(listing);
  if (models.empty()) fail(Error::Kind::kNotFound, "{} has no GGUF file for the tag {}", name.repository, name.tag);
  if (name.tag.empty() && models.size() == 1) return models.front();
  using Tags = std::vector<std::string>;
  for (const std::string& tag : name.tag.empty() ? Tags{"Q4_K_M", "Q8_0", "Q4_0"} : Tags{name.tag}) {
    const std::vector<std::string> found = tagged(listing, tag);
    if (found.size() == 1) return found.front();
    if (found.size() > 1)
      fail("{} has several {} files; put one after the colon: {}", name.repository, tag, joined(found));
  }
  Tags tags;
  for (const std::string& model : models) tags.push_back(gguf_tag(listing, model));
  fail(Error::Kind::kNotFound, "{} has no {} file; put one of these after the colon: {}", name.repository,
       name.tag.empty() ? "Q4_K_M" : name.tag, joined(tags));
}

}  // namespace

std::vector<std::string> gguf_models(const Listing& listing) {
  std::vector<std::string> models;
  for (const auto& [name, file] : listing.files) {
    if (name.ends_with(".gguf") && name == first_shard_name(name) && !is_projector(name)) models.push_back(name);
  }
  return models;
}

std::string gguf_tag(const Listing& listing, const std::string& model) {
  const std::string name = stem(model);
  const std::string tag = name.substr(name.find_last_of("/-.") + 1);
  return !tag.empty() && tagged(listing, tag) == std::vector{model} ? tag : model;
}

std::vector<std::string> gguf_files(const Listing& listing, const ModelName& name) {
  std::vector<std::string> files = {choose_gguf(listing, name)};
  const auto shard = ShardName::parse(files.front());
  while (shard && files.size() < shard->count) files.push_back(shard->of_shard(files.size()));
  return files;
}

std::optional<std::string> gguf_projector(const Listing& listing, const std::string& model) {
  const auto names = std::views::keys(listing.files);
  return projector_for(model, std::vector(names.begin(), names.end()));
}

bool has_safetensors(const Listing& listing) {
  return listing.files.contains(kSafetensorsFile) || listing.files.contains(kSafetensorsIndex) ||
         listing.files.contains(kAdapterFile);
}

std::vector<std::string> usual_files() {
  std::vector<std::string> names(std::begin(kSideFiles), std::end(kSideFiles));
  names.insert(names.end(), std::begin(kOlderTokenizerFiles), std::end(kOlderTokenizerFiles));
  for (const std::string_view name : {kSafetensorsFile, kSafetensorsIndex}) names.emplace_back(name);
  names.emplace_back("additional_chat_templates/tool_use.jinja");
  return names;
}

std::filesystem::path gather_files(const Listing& listing, const ModelName& name, Checkpoint::Parts parts,
                                   const std::filesystem::path& snapshot,
                                   const std::function<void(const std::string&)>& need) {
  const bool with_weights = parts == Checkpoint::Parts::kAll;
  const auto require = [&](std::string_view file) {
    if (!listing.files.contains(file)) fail(Error::Kind::kNotFound, "{} lacks {}", name.repository, file);
    need(std::string(file));
  };
  if (!name.tag.empty() || (!has_safetensors(listing) && !gguf_models(listing).empty())) {
    const std::vector<std::string> files = gguf_files(listing, name);
    std::for_each_n(files.begin(), with_weights ? files.size() : 1, require);
    if (const auto projector = gguf_projector(listing, files.front()); projector && with_weights) need(*projector);
    return snapshot / files.front();
  }
  const auto is_side = [&](const auto& entry) { return is_side_file(listing, entry.first); };
  if (with_weights ? !has_safetensors(listing) : std::ranges::none_of(listing.files, is_side)) {
    fail(Error::Kind::kNotFound, "{} has no safetensors or GGUF weights{}", name.repository,
         listing.files.contains("pytorch_model.bin") || listing.files.contains("pytorch_model.bin.index.json")
             ? ", only a pickle, which can run code and is never read"
             : "");
  }
  for (const auto& entry : listing.files) {
    if (is_side(entry) || (with_weights && is_stage_file(entry.first, kSafetensorsFile))) need(entry.first);
  }
  if (!with_weights) return snapshot;
  if (listing.files.contains(kSafetensorsFile) || !listing.files.contains(kSafetensorsIndex)) {
    require(listing.files.contains(kSafetensorsFile) ? kSafetensorsFile : kAdapterFile);
  } else {
    require(kSafetensorsIndex);
    for (const auto& [shard, tensors] : read_safetensors_index(snapshot / kSafetensorsIndex)) require(shard);
  }
  return snapshot;
}

}  // namespace ingot::hub
