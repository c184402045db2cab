// A model, from its name to a running engine.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "convert/recipe.h"
#include "engine/open_engine.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace ingot {

struct Checkpoint;
class ImageEncoder;

struct AdapterOption {
  std::filesystem::path path;
  std::string name;  // for a server's clients
  float scale = 1;
  bool by_default = true;  // whether a request that names no adapters gets it
};

constexpr std::string_view kOwnHead = "mtp";

struct ModelOptions {
  EngineOptions engine;
  std::optional<std::filesystem::path> architecture;   // a model document, in place of the family's
  std::optional<std::filesystem::path> chat_template;  // a Jinja file, in place of the model's
  std::optional<std::filesystem::path> projector;      // an mmproj file, in place of the one beside a GGUF
  int image_tokens = 4096;                             // the most for one image, where the model takes any size
  std::vector<AdapterOption> adapters;                 // requests number them in this order
  std::optional<std::string> draft;                    // the name of a smaller model to draft with, or kOwnHead
  Recipe recipe;                                       // for quantising at load
  std::optional<std::filesystem::path> overlay;        // DWQ matrices, in place of a GGUF's
  std::optional<std::string> expected_fingerprint;     // any other model is refused
};

// Downloads what is needed, and applies the overlay.
Checkpoint open_model_checkpoint(const std::string& name, const ModelOptions& options);

// See convert/plan.h. Throws if the options expect another.
std::string checked_fingerprint(const Blueprint& blueprint, const ModelOptions& options);

// Opening one downloads what is needed and audits it. The slow part, loading the weights, waits for engine().
class Model {
 public:
  // `name` is a path or a Hugging Face name.
  Model(const std::string& name, ModelOptions options);

  const ModelOptions& options() const { return options_; }
  const Checkpoint& checkpoint() const { return *checkpoint_; }
  const Blueprint& blueprint() const { return blueprint_; }
  Engine& engine();
  // Before engine(), for a caller that shares memory among models once it knows their sizes.
  void limit_memory(int64_t bytes) { options_.engine.memory = bytes; }

  // These too are read when first asked for, and throw if the model has none.
  const Tokenizer& tokenizer();
  const ChatTemplate& chat_template();
  bool has_chat_template();

  bool reads_images() const;
  // Throws for a text-only model. Safe on many threads.
  std::shared_ptr<ImageEncoder> image_encoder();

  // Runs the engine until this request ends, and throws if it fails. `interrupted` is asked between steps.
  Outcome run(Request request, const std::function<bool()>& interrupted = {});

 private:
  Blueprint open_draft(const std::string& name);

  ModelOptions options_;
  std::shared_ptr<const Checkpoint> checkpoint_;
  Blueprint blueprint_;
  std::unique_ptr<Engine> engine_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> chat_template_;
  std::unique_ptr<std::mutex> image_mutex_ = std::make_unique<std::mutex>();  // so that a model can move
  std::shared_ptr<ImageEncoder> image_encoder_;
};

}  // namespace ingot
