#include "api/model.h"

#include "api/image_encoder.h"
#include "backend/devices.h"
#include "base/error.h"
#include "base/file_version.h"
#include "base/sha256.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/model_path.h"
#include "checkpoint/packed_tensors.h"
#include "convert/matrices.h"
#include "convert/plan.h"
#include "engine/pending_request.h"
#include "model/adapters.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> tower_path(const Checkpoint& checkpoint, const ModelOptions& options) {
  return options.projector ? options.projector : find_tower(checkpoint);
}

// Of a file or folder, and of all that is read with it: a config, other shards, a keramos document.
std::string version_of(const fs::path& path) {
  if (std::error_code missing; fs::is_other(path, missing))
    fail("--cache-folder cannot tell when {} changes, since it is not a file: save it as one", path.string());
  std::string version = file_version(path).digest;
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (path.extension() == ".safetensors") return version + file_version(folder).digest;
  const std::string name = path.filename().string();
  if (const std::optional<ShardName> shard = ShardName::parse(name)) {
    for (int index = 0; index < shard->count; ++index) version += file_version(folder / shard->of_shard(index)).digest;
  }
  return version + file_version((folder / first_shard_name(name)).replace_extension(".ir.json")).digest;
}

// Of the files that decide what a model computes.
std::string versions_of(const fs::path& model, const ModelOptions& options) {
  std::string versions = program_version() + version_of(model);
  for (const auto& file : {options.architecture, options.overlay, options.recipe.calibration_text})
    versions += "\n" + (file ? version_of(*file) : "");
  versions += formatted("\n{} {}", options.recipe.type, joined(options.recipe.overrides));
  for (const AdapterOption& adapter : options.adapters) versions += "\n" + version_of(adapter.path);
  return versions;
}

// For weights on a file system that keeps no true times.
std::string sample_of(const Checkpoint& checkpoint) {
  Hasher hasher;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.type == nullptr || tensor.bytes() == 0) continue;
    std::string row(tensor.row_bytes(), '\0');
    tensor.read_rows(tensor.rows() / 2, std::as_writable_bytes(std::span(row)));
    hasher.add(row);
  }
  return hasher.finish();
}

void require_same_tokens(const Tokenizer& own, const Tokenizer& other) {
  for (Token token = 0; token < std::min(own.size(), other.size()); ++token) {
    if (own.token_bytes(token) != other.token_bytes(token) && !own.is_control(token) && !other.is_control(token))
      fail("it has another vocabulary than the model: they differ at token {}", token);
  }
}

}  // namespace

Checkpoint open_model_checkpoint(const std::string& name, const ModelOptions& options) {
  Checkpoint checkpoint = open_checkpoint(resolve_model(name, Checkpoint::Parts::kAll, options.engine.on_progress));
  if (options.overlay) apply_overlay(checkpoint, *options.overlay);
  return checkpoint;
}

std::string checked_fingerprint(const Blueprint& blueprint, const ModelOptions& options) {
  std::string found = fingerprint(blueprint, options.engine);
  if (options.expected_fingerprint.value_or(found) != found) {
    fail("the model's fingerprint is {}, but --expect is {}", found, *options.expected_fingerprint);
  }
  return found;
}

Model::Model(const std::string& name, ModelOptions options) : options_(std::move(options)) {
  options_.engine.device = choose_device(options_.engine.device);  // a wrong one is refused before any download
  const Recipe& recipe = options_.recipe;
  if (!recipe.type.empty()) validate(recipe);
  if (recipe.type.empty() && (recipe.calibration_text || !recipe.overrides.empty()))
    fail("--calibrate and --override need --quantize");
  const std::filesystem::path path = resolve_model(name, Checkpoint::Parts::kAll, options_.engine.on_progress);
  ColdCacheOptions& cold = options_.engine.cold_cache;
  if (cold.folder) cold.identity = versions_of(path, options_);
  checkpoint_ = std::make_shared<const Checkpoint>(open_model_checkpoint(path.string(), options_));
  blueprint_ = compile_blueprint(*checkpoint_, options_.architecture,
                                 options_.draft == kOwnHead ? Role::kWithHead : Role::kAlone);
  if (!recipe.type.empty()) quantize(blueprint_, *checkpoint_, recipe, options_.engine);
  std::vector<Adapter> adapters;
  for (const AdapterOption& option : options_.adapters) {
    if (option.by_default) options_.engine.adapters.push_back({static_cast<int>(adapters.size()), option.scale});
    adapters.push_back(read_adapter(option.path));
  }
  require_between("the count of stacked adapters", options_.engine.adapters.size(), 0, kMaxStackedAdapters);
  add_adapters(blueprint_, adapters);
  if (options_.expected_fingerprint) checked_fingerprint(blueprint_, options_);
  // Again, so that a file that changed while it was being opened is like neither of its versions.
  if (cold.folder) cold.identity += versions_of(path, options_) + sample_of(*checkpoint_);
  if (const auto tower = cold.folder ? tower_path(*checkpoint_, options_) : std::nullopt)
    cold.identity += version_of(*tower);
  if (const std::optional<std::string>& draft = options_.draft)
    options_.engine.draft_model =
        std::make_shared<Blueprint>(within("drafting with " + *draft, [&] { return open_draft(*draft); }));
}

Blueprint Model::open_draft(const std::string& name) {
  blueprint_.purpose.require(Purpose::Task::kGenerate);
  if (name == kOwnHead) {
    if (!blueprint_.graph.hidden) fail("Ingot runs no multi-token prediction head of the family {}", blueprint_.family);
    return compile_blueprint(*checkpoint_, options_.architecture, Role::kHead);
  }
  const Checkpoint other = open_checkpoint(resolve_model(name, Checkpoint::Parts::kAll, options_.engine.on_progress));
  Blueprint draft = compile_blueprint(other);
  draft.purpose.require(Purpose::Task::kGenerate);
  if (has_tokenizer(*checkpoint_) && has_tokenizer(other)) require_same_tokens(tokenizer(), Tokenizer(other));
  return draft;
}

Engine& Model::engine() {
  if (!engine_) engine_ = open_engine(blueprint_, options_.engine);
  return *engine_;
}

const Tokenizer& Model::tokenizer() {
  if (!tokenizer_) tokenizer_.emplace(*checkpoint_);
  return *tokenizer_;
}

bool Model::has_chat_template() {
  if (!chat_template_) {
    chat_template_ = options_.chat_template ? ChatTemplate::from_file(*options_.chat_template, checkpoint_.get())
                                            : ChatTemplate::from_checkpoint(*checkpoint_);
  }
  return chat_template_.has_value();
}

const ChatTemplate& Model::chat_template() {
  if (!has_chat_template()) fail("{} has no chat template; --chat-template gives it one", checkpoint_->path.string());
  return *chat_template_;
}

bool Model::reads_images() const { return tower_path(*checkpoint_, options_).has_value(); }

std::shared_ptr<ImageEncoder> Model::image_encoder() {
  const std::scoped_lock lock(*image_mutex_);
  if (image_encoder_) return image_encoder_;
  require_between("an image's tokens", options_.image_tokens, 1, kMaxImageTokens);
  const std::optional<std::filesystem::path> path = tower_path(*checkpoint_, options_);
  if (!path) {
    const bool is_gguf = checkpoint_->format == Checkpoint::Format::kGguf;
    fail("this model cannot read images: Ingot has the vision towers of Qwen3.5 and Gemma 3{}",
         is_gguf ? ", which for a GGUF are in an mmproj file beside it, or named by --mmproj" : "");
  }
  const Graph& graph = blueprint_.graph;
  const int width = graph.values[graph.nodes.front().outputs[0]].width;
  Tower tower = compile_tower(*path == checkpoint_->path ? *checkpoint_ : open_checkpoint(*path), *checkpoint_, width);
  return image_encoder_ = std::make_shared<ImageEncoder>(std::move(tower), options_.engine, options_.image_tokens);
}

Outcome Model::run(Request request, const std::function<bool()>& interrupted) {
  return PendingRequest(engine(), std::move(request)).finish(interrupted);
}

}  // namespace ingot
