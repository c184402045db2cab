#include "server/model_pool.h"

#include <algorithm>

#include "base/error.h"
#include "base/file_version.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/model_path.h"
#include "engine/memory_plan.h"

namespace ingot::server {
namespace {

namespace fs = std::filesystem;

// Models that share memory are each promised this much, unless told otherwise, and divide what is left.
constexpr int kPromisedContext = 32768;

// Clients see a file's name, but not where it is kept.
std::string public_name(const std::string& given) {
  if (!fs::exists(given)) return given;
  const fs::path path = fs::absolute(given).lexically_normal();
  if (path.extension() == ".gguf") return path.stem();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

ModelCard card_of(Model& model, std::string name, const fs::path& path) {
  const Blueprint& blueprint = model.blueprint();
  const bool chats = blueprint.purpose.task == Purpose::Task::kGenerate && model.has_chat_template();
  const FileVersion files = file_version(path);
  return {.name = std::move(name),
          .family = blueprint.family,
          .format = model.checkpoint().format == Checkpoint::Format::kGguf ? "gguf" : "safetensors",
          .version = files.digest,
          .task = blueprint.purpose.task,
          .chats = chats,
          .reasons = chats && find_reasoning_format(model.chat_template().source()) != nullptr,
          .sees = model.reads_images(),
          .context = model.options().engine.context.value_or(std::min(blueprint.max_context, kPromisedContext)),
          .bytes = weight_bytes(blueprint.graph),
          .modified = files.modified};
}

int64_t least_memory(const Model& model, int context) {
  EngineOptions options = model.options().engine;
  options.context = context;
  return memory_for(model.blueprint(), options);
}

// --context is the most for any model, since an embedder's is far shorter than a chat model's.
std::unique_ptr<Model> open_model(const fs::path& path, ModelOptions options) {
  auto model = std::make_unique<Model>(path, options);
  if (options.engine.context <= model->blueprint().max_context) return model;
  options.engine.context = model->blueprint().max_context;
  return std::make_unique<Model>(path, options);
}

}  // namespace

ModelPool::ModelPool(PoolOptions options) : options_(std::move(options)), budget_(options_.model.engine.memory) {
  for (AdapterOption& adapter : options_.model.adapters) {
    adapter.by_default = adapter.name.empty();
    if (adapter.by_default) adapter.name = public_name(adapter.path);
    if (std::ranges::count(adapters(), adapter.name, &AdapterOption::name) > 1)
      fail("two adapters are called {}; name them, as NAME=PATH", adapter.name);
  }
  for (const std::string& argument : options_.models) {
    const size_t sign = fs::exists(argument) ? std::string::npos : argument.find('=');
    const std::string given = argument.substr(sign + 1);
    const std::string name = sign == std::string::npos ? public_name(given) : argument.substr(0, sign);
    if (std::ranges::any_of(entries_, [&](const Entry& other) { return other.card.name == name; })) {
      fail("two models are called {}; name them, as NAME=MODEL", name);
    }
    if (std::ranges::count(adapters(), name, &AdapterOption::name) > 0)
      fail("a model and an adapter are both called {}; name one, as NAME=PATH", name);
    Entry& entry = entries_.emplace_back();
    entry.given = given;
    entry.metrics.model = name;
    entry.path = fs::exists(given) ? fs::absolute(given)
                                   : resolve_model(given, Checkpoint::Parts::kAll, options_.model.engine.on_progress);
    const std::unique_ptr<Model> model = open_model(entry.path, options_for(entry));
    options_.defaults(model->checkpoint());
    entry.card = card_of(*model, name, entry.path);
    entry.need = least_memory(*model, entry.card.context);
    if (!budget_ && options_.models.size() > 1) budget_ = room_for(model->options().engine).device;
  }
  for (Entry& entry : entries_) {
    if (!budget_ || taken_ + share_for(entry, entry.need) <= *budget_) load(entry);
  }
}

ModelOptions ModelPool::options_for(const Entry& entry) const {
  ModelOptions options = options_.model;
  if (&entry != &entries_.front()) options.adapters.clear(), options.draft.reset();
  return options;
}

ModelPool::Entry& ModelPool::find(const std::optional<std::string>& name) {
  // A mistyped adapter must not be answered by the bare model.
  const bool takes_any_name =
      entries_.size() == 1 && (!name || std::ranges::all_of(adapters(), &AdapterOption::by_default));
  if (takes_any_name || std::ranges::count(adapters(), name, &AdapterOption::name) > 0) return entries_.front();
  std::vector<std::string> names;
  for (Entry& entry : entries_) {
    const std::string& own = entry.metrics.model;
    if (name == own || name == own + ":latest" || name == entry.given) return entry;
    names.push_back(own);
  }
  for (const AdapterOption& adapter : adapters()) names.push_back(adapter.name);
  if (!name) fail("model is missing; this server has {}", joined(names));
  fail(Error::Kind::kNotFound, "model '{}' not found; this server has {}", name->substr(0, 200), joined(names));
}

std::shared_ptr<ServedModel> ModelPool::current(Entry& entry, const std::string& version) {
  const std::scoped_lock lock(mutex_);
  entry.last_used = ++uses_;
  return entry.seen_version == version ? entry.served : nullptr;
}

std::shared_ptr<ServedModel> ModelPool::acquire(const std::optional<std::string>& name) {
  Entry& entry = find(name);
  if (auto served = current(entry, file_version(entry.path).digest)) return served;
  const std::scoped_lock loading(loading_);
  const std::string version = file_version(entry.path).digest;
  if (auto served = current(entry, version)) return served;
  try {
    return load(entry);
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    options_.log(formatted("Cannot load {}{}: {}", entry.card.name, entry.served ? " anew, so it stays as it was" : "",
                           error.what()));
    entry.seen_version = version;
    if (entry.served) return entry.served;
    const Error::Kind kind = error.kind() == Error::Kind::kOutOfMemory ? error.kind() : Error::Kind::kSystem;
    fail(kind, "cannot load {}; the server's log says why", entry.card.name);
  }
}

std::shared_ptr<ServedModel> ModelPool::load(Entry& entry) {
  // All that can be checked is checked before anything is unloaded.
  const std::string version = file_version(entry.path).digest;
  std::unique_ptr<Model> model = open_model(entry.path, options_for(entry));
  ModelCard card = card_of(*model, entry.metrics.model, entry.path);
  const Sampling defaults = options_.defaults(model->checkpoint());
  model->tokenizer();
  const int64_t need = least_memory(*model, card.context);
  const int64_t share = budget_ ? share_for(entry, need) : 0;
  if (budget_) {
    model->limit_memory(share);
    make_room(entry, share);
  }

  const auto release = [this, share](const ServedModel* ended) {
    delete ended;
    taken_ -= share;
    taken_.notify_all();
  };
  std::shared_ptr<ServedModel> served(new ServedModel(std::move(model), defaults, entry.metrics), release);
  taken_ += share;
  served->start_fingerprint();
  card.context = served->context();
  options_.log(formatted("Loaded {}: {} of weights, and a context of {} tokens", card.name, formatted_bytes(card.bytes),
                         card.context));

  std::shared_ptr<ServedModel> replaced;  // freed after the lock is
  const std::scoped_lock lock(mutex_);
  replaced = std::exchange(entry.served, served);
  entry.card = std::move(card);
  entry.seen_version = version;
  entry.need = need;
  entry.share = share;
  return served;
}

int64_t ModelPool::share_for(const Entry& entry, int64_t need) const {
  int64_t spare = *budget_ - need;
  for (const Entry& other : entries_) spare -= &other == &entry ? 0 : other.need;
  return std::min(*budget_, need + std::max<int64_t>(0, spare) / std::ssize(entries_));
}

// Lets go of the entry's old version, then of idle models, then of busy ones, and waits for their requests to end.
void ModelPool::make_room(Entry& entry, int64_t share) {
  if (taken_ + share <= *budget_) return;
  std::vector<std::shared_ptr<ServedModel>> unloaded;
  std::unique_lock lock(mutex_);
  std::vector<std::tuple<bool, bool, int64_t, Entry*>> order;
  int64_t kept = 0;
  for (Entry& other : entries_) {
    if (!other.served) continue;
    order.emplace_back(&other != &entry, other.served.use_count() > 1, other.last_used, &other);
    kept += other.share;
  }
  std::ranges::sort(order);
  for (const auto& [is_other, busy, last_used, other] : order) {
    if (kept + share <= *budget_) break;
    kept -= other->share;
    unloaded.push_back(std::move(other->served));
  }
  lock.unlock();
  unloaded.clear();
  for (int64_t taken = taken_; taken + share > *budget_; taken = taken_) taken_.wait(taken);
}

void ModelPool::unload(const std::optional<std::string>& name) {
  Entry& entry = find(name);
  std::shared_ptr<ServedModel> unloaded;
  const std::scoped_lock lock(mutex_);
  unloaded = std::move(entry.served);
}

ModelCard ModelPool::card(const std::optional<std::string>& name) {
  const std::string& own = find(name).metrics.model;
  const std::vector<ModelCard> all = cards();
  return *std::ranges::find(all, own, &ModelCard::name);
}

std::vector<ModelCard> ModelPool::cards() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ModelCard> cards;
  for (const Entry& entry : entries_) cards.emplace_back(entry.card).loaded = entry.served != nullptr;
  return cards;
}

std::string ModelPool::metrics() const {
  std::vector<const Metrics*> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(&entry.metrics);
  return prometheus_text(all);
}

}  // namespace ingot::server
