#include "api/served_model.h"

#include "api/prompts.h"
#include "base/error.h"
#include "base/json.h"
#include "base/platform.h"
#include "convert/plan.h"

namespace ingot {

// A GPU's context belongs to a thread, so one thread loads the engine, runs it and frees it.
ServedModel::ServedModel(std::unique_ptr<Model> model, Sampling defaults, Metrics& metrics)
    : model_(std::move(model)), defaults_(std::move(defaults)), metrics_(metrics), tokenizer_(model_->tokenizer()) {
  if constexpr (kInBrowser) {
    load();
    return;
  }
  std::promise<void> loading;
  std::future<void> loaded = loading.get_future();
  thread_ = std::jthread([this, &promised = loading] {
    std::promise<void> loading = std::move(promised);  // only now: a promise that is dropped allocates as it goes
    try {
      load();
    } catch (...) {
      model_.reset();
      return loading.set_exception(std::current_exception());
    }
    loading.set_value();
    serve();
    model_.reset();
  });
  loaded.get();
  ++metrics_.loads;
}

void ServedModel::start_fingerprint() {
  std::packaged_task<std::string(std::stop_token)> task(
      [blueprint = model_->blueprint(), options = model_->options()](const std::stop_token& stop) mutable {
        if (options.expected_fingerprint) return *options.expected_fingerprint;
        options.engine.threads = 1;
        try {
          std::string digest = ingot::fingerprint(std::exchange(blueprint, {}), options.engine, stop);
          return stop.stop_requested() ? "" : digest;
        } catch (const Error&) {  // the file has been cut short since it was loaded
          return std::string();
        }
      });
  fingerprint_ = {task.get_future(), std::chrono::steady_clock::now() + std::chrono::seconds(2)};
  hasher_ = std::jthread(std::move(task));
}

Json Fingerprint::value(bool waits) const {
  const bool is_known = digest.wait_until(waits ? patience : decltype(patience){}) == std::future_status::ready;
  return is_known && !digest.get().empty() ? Json(digest.get()) : Json();
}

ServedModel::~ServedModel() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  changed_.notify_one();
}

void ServedModel::load() {
  const Purpose::Task task = model_->blueprint().purpose.task;
  if (task == Purpose::Task::kGenerate && model_->has_chat_template()) chat_format_.emplace(model_->chat_template());
  engine_ = &model_->engine();
  validate(defaults_, engine_->limits().output_width);
  if (task == Purpose::Task::kEmbed) embedder_.emplace(*model_);
  if (task == Purpose::Task::kRerank) reranker_.emplace(*model_);
}

void ServedModel::serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closing_ || !arrivals_.empty() || engine_->busy(); });
    if (closing_ && arrivals_.empty() && !engine_->busy()) return;
    lock.unlock();
    begin_turn();
    end_turn();
  }
}

void ServedModel::begin_turn() {
  std::unique_lock lock(mutex_);
  std::list<Batch> arrivals = std::exchange(arrivals_, {});
  lock.unlock();
  for (Batch& batch : arrivals) take(batch);
  batches_.splice(batches_.end(), arrivals);
  std::erase_if(batches_, [&](const Batch& batch) {
    if (!*batch.abandoned) return false;
    for (const Engine::RequestId id : batch.ids) engine_->cancel(id);
    return true;
  });
  engine_->submit();
}

bool ServedModel::end_turn() {
  engine_->collect();
  metrics_.running += engine_->running() - std::exchange(running_, engine_->running());
  metrics_.waiting += engine_->waiting() - std::exchange(waiting_, engine_->waiting());
  return engine_->busy();
}

void ServedModel::take(Batch& batch) {
  try {
    batch.ids.reserve(batch.requests.size());
    for (Request& request : std::exchange(batch.requests, {})) batch.ids.push_back(engine_->add(std::move(request)));
  } catch (...) {
    batch.on_failure(std::current_exception());
  }
}

int ServedModel::room_after(int64_t length, int max_tokens, std::optional<int> window) const {
  const int most = std::min(context(), window.value_or(context()));
  // Agents know an overflow by one or the other half of this wording, and then shorten their history.
  if (length + (max_tokens > 0 ? 1 : 0) > most) {
    fail(Error::Kind::kContextFull,
         "prompt is too long: {} tokens > {} maximum. This model's maximum context length is {} tokens", length,
         length > most ? most : most - 1, most);
  }
  return std::min<int>(max_tokens, most - length);
}

void ServedModel::submit(std::vector<Request> requests, Abandoned abandoned, OnFailure on_failure) {
  for (Request& request : requests) {
    request.max_tokens = room_after(request.prompt.size(), request.max_tokens);
    engine_->check(request);
    metrics_.watch(request);
  }
  const std::scoped_lock lock(mutex_);
  arrivals_.push_back({std::move(requests), std::move(abandoned), std::move(on_failure)});
  changed_.notify_one();
}

std::shared_ptr<const TokenTrie> ServedModel::token_trie() {
  std::call_once(trie_made_, [&] { trie_ = std::make_shared<const TokenTrie>(tokenizer_); });
  return trie_;
}

void ServedModel::require(Purpose::Task task) const {
  within(name(), [&] { model_->blueprint().purpose.require(task); });
}

Prompt ServedModel::prompt(const Chat& chat) const {
  require(Purpose::Task::kGenerate);
  if (!chat_format_) fail("{} has no chat template, so it can only continue text", name());
  return chat_prompt(*model_, *chat_format_, chat);
}

const Embedder& ServedModel::embedder() const {
  require(Purpose::Task::kEmbed);
  return *embedder_;
}

const Reranker& ServedModel::reranker() const {
  require(Purpose::Task::kRerank);
  return *reranker_;
}

}  // namespace ingot
