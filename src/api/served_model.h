// A loaded model, and the one thread that runs its engine. Every method is safe on many threads. In a
// browser there is no such thread, and the caller takes its turns.
#pragma once

#include <condition_variable>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "api/completion.h"
#include "api/embeddings.h"
#include "api/metrics.h"
#include "text/chat/chat_format.h"

namespace ingot {

// Weights are hashed beside the first requests, so that a load takes no longer.
struct Fingerprint {
  std::shared_future<std::string> digest;
  std::chrono::steady_clock::time_point patience;  // until when the end of an answer waits for it

  // Null while it is not known.
  Json value(bool waits) const;
};

class ServedModel {
 public:
  // Set to cancel whatever is left of some requests, before the next step.
  using Abandoned = std::shared_ptr<std::atomic<bool>>;
  using OnFailure = std::function<void(const std::exception_ptr& error)>;

  // Loads the weights.
  ServedModel(std::unique_ptr<Model> model, Sampling defaults, Metrics& metrics);
  // Not for the engine's own thread, so a request's callbacks must not own this.
  ~ServedModel();

  const std::string& name() const { return metrics_.model; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Sampling& defaults() const { return defaults_; }
  const std::string& device() const { return model_->options().engine.device; }
  const std::string& hardware() const { return engine_->backend().traits().description; }
  int context() const { return engine_->limits().context; }
  int output_width() const { return engine_->limits().output_width; }
  int adapter_count() const { return static_cast<int>(model_->options().adapters.size()); }
  std::shared_ptr<const TokenTrie> token_trie();
  // For a caller that wants the fingerprint, before it shares this.
  void start_fingerprint();
  const Fingerprint& fingerprint() const { return fingerprint_; }

  // These throw if the model is for something else.
  void require(Purpose::Task task) const;
  Prompt prompt(const Chat& chat) const;
  const Embedder& embedder() const;
  const Reranker& reranker() const;

  // How many of `max_tokens` fit after a prompt, in the context or a smaller window. Throws if the prompt is too long.
  int room_after(int64_t length, int max_tokens, std::optional<int> window = {}) const;
  // Throws, and runs none, if any cannot run. `on_failure` hears if the engine has no memory to take them.
  void submit(std::vector<Request> requests, Abandoned abandoned, OnFailure on_failure);

  // A turn takes the requests that have come, and runs a step. The device works between its two halves. The second
  // returns whether the engine has more to do.
  void begin_turn();
  bool end_turn();

 private:
  struct Batch {
    std::vector<Request> requests;
    Abandoned abandoned;
    OnFailure on_failure;
    std::vector<Engine::RequestId> ids;
  };

  void load();
  void serve();
  void take(Batch& batch);

  std::unique_ptr<Model> model_;
  Sampling defaults_;
  Metrics& metrics_;
  Tokenizer tokenizer_;
  std::optional<ChatFormat> chat_format_;
  std::optional<Embedder> embedder_;
  std::optional<Reranker> reranker_;
  Engine* engine_ = nullptr;
  Fingerprint fingerprint_;
  std::jthread hasher_;
  std::once_flag trie_made_;
  std::shared_ptr<const TokenTrie> trie_;

  std::list<Batch> batches_;
  int running_ = 0, waiting_ = 0;  // this engine's part of the gauges, which the one that replaces it shares

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Batch> arrivals_;
  bool closing_ = false;
  std::jthread thread_;
};

}  // namespace ingot
