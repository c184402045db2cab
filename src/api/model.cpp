#include "api/model.h"

#include "backend/devices.h"
#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/model_path.h"
#include "model/adapters.h"

namespace ingot {

Model::Model(const std::string& name, ModelOptions options) : options_(std::move(options)) {
  options_.engine.device = choose_device(options_.engine.device);  // a wrong one is refused before any download
  const std::filesystem::path path = resolve_model(name, Checkpoint::Parts::kAll, options_.engine.on_progress);
  checkpoint_ = std::make_shared<const Checkpoint>(open_checkpoint(path));
  blueprint_ = compile_blueprint(*checkpoint_, options_.architecture);
  std::vector<Adapter> adapters;
  for (const AdapterOption& option : options_.adapters) {
    if (option.by_default) options_.engine.adapters.push_back({static_cast<int>(adapters.size()), option.scale});
    adapters.push_back(read_adapter(option.path));
  }
  require_between("the count of stacked adapters", options_.engine.adapters.size(), 0, kMaxStackedAdapters);
  add_adapters(blueprint_, adapters);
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

Outcome Model::run(Request request, const std::function<bool()>& interrupted) {
  std::optional<Outcome> outcome;
  request.on_end = [&outcome, on_end = std::move(request.on_end)](const Outcome& ended) {
    outcome = ended;
    if (on_end) on_end(ended);
  };
  const Engine::RequestId id = engine().add(std::move(request));
  while (!outcome) {
    engine_->step();
    if (interrupted && interrupted()) engine_->cancel(id);
  }
  if (outcome->error) std::rethrow_exception(outcome->error);
  return *outcome;
}

}  // namespace ingot
