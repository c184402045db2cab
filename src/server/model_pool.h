// The models that a server offers: loaded when asked for, unloaded to make room, and loaded again when their files
// change. A request keeps the model that it began with. Every method is safe on many threads.
#pragma once

#include <deque>

#include "api/served_model.h"

namespace ingot::server {

struct PoolOptions {
  std::vector<std::string> models;  // each MODEL, or NAME=MODEL
  ModelOptions model;               // its memory is for all of them together
  std::function<Sampling(const Checkpoint&)> defaults;
  std::function<void(std::string_view line)> log;
};

struct ModelCard {
  std::string name;
  std::string family;
  std::string format;
  std::string version;  // a digest of its files' identities
  Purpose::Task task = Purpose::Task::kGenerate;
  bool chats = false;
  bool reasons = false;
  bool sees = false;
  bool loaded = false;
  int context = 0;  // as served; before its first load, the least that it will be
  int64_t bytes = 0;
  int64_t modified = 0;  // in Unix time
};

class ModelPool {
 public:
  // Audits every model, and loads those that fit.
  explicit ModelPool(PoolOptions options);

  // A name is only ever looked up, and never opened. If there is one model, it answers to any.
  std::shared_ptr<ServedModel> acquire(const std::optional<std::string>& name);
  void unload(const std::optional<std::string>& name);
  ModelCard card(const std::optional<std::string>& name);
  std::vector<ModelCard> cards() const;
  std::string metrics() const;
  // They are the first model's, which answers to their names too.
  std::span<const AdapterOption> adapters() const { return options_.model.adapters; }

 private:
  struct Entry {
    std::string given;
    std::filesystem::path path;
    ModelCard card;
    std::string seen_version;  // the last that was tried, whether or not it loaded
    int64_t need = 0;          // its least memory
    int64_t share = 0;         // what it was given
    int64_t last_used = 0;
    Metrics metrics;
    std::shared_ptr<ServedModel> served;
  };

  ModelOptions options_for(const Entry& entry) const;
  Entry& find(const std::optional<std::string>& name);
  std::shared_ptr<ServedModel> current(Entry& entry, const std::string& version);
  std::shared_ptr<ServedModel> load(Entry& entry);
  int64_t share_for(const Entry& entry, int64_t need) const;
  void make_room(Entry& entry, int64_t share);

  PoolOptions options_;
  std::optional<int64_t> budget_;
  std::mutex loading_;  // held through a load; taken before mutex_
  mutable std::mutex mutex_;
  std::atomic<int64_t> taken_ = 0;  // by every model that still exists, in the pool or not
  int64_t uses_ = 0;
  std::deque<Entry> entries_;
};

}  // namespace ingot::server
