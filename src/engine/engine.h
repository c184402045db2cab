// Runs many requests at once on one backend: each step takes a token from every sequence that is generating, and a
// chunk of the prompts that wait. It knows no device, and is used by one thread at a time.
#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "backend/backend.h"
#include "engine/histories.h"
#include "engine/request.h"
#include "engine/speculation.h"
#include "model/purpose.h"

namespace ingot {

class Engine {
 public:
  using RequestId = int64_t;

  struct Limits {
    int vocabulary = 0;
    int output_width = 0;
    int context = 0;
    int step_rows = 0;           // in one step
    int output_rows = 0;         // in one step, that return the whole output to the host
    bool bidirectional = false;  // see Blueprint
    int stretch_after = 0;       // likewise
    Purpose::Task task = Purpose::Task::kGenerate;
    int adapters = 0;
    std::vector<AdapterChoice> default_adapters;
  };

  Engine(std::unique_ptr<Backend> backend, Histories histories, Speculation speculation, Limits limits);

  const Limits& limits() const { return limits_; }
  Backend& backend() { return *backend_; }

  // Throws, naming the cause, if add would refuse the request. Safe on any thread.
  void check(const Request& request) const;
  RequestId add(Request request);
  // Ends the request now, if it has not ended. Not for use inside a callback.
  void cancel(RequestId id);

  bool busy() const { return !jobs_.empty() || !in_flight_.empty(); }
  int running() const;
  int waiting() const { return static_cast<int>(jobs_.size()) - running(); }

  // Runs one step, and calls back with its results. If the backend fails, so does every running request.
  void step();
  // Its two halves, for a caller that may not wait inside the backend, and so waits between them.
  void submit();
  void collect();

  void forget_cached_tokens() { histories_.forget_idle(); }

 private:
  struct Job {
    RequestId id = 0;
    Request request;
    std::vector<Token> output;
    int next_output = 0;         // the first position whose output has not been asked for
    History* history = nullptr;  // null while it waits
    std::optional<int> cached_tokens;
    bool ended = false;
    bool decoding = false;  // has drawn a token since it was admitted
    Drafters drafters;
    int drafted = 0, accepted = 0;
    std::vector<PromptImage::Rows> image_rows;  // of those that it is partway through
    std::exception_ptr image_error;

    int known() const { return static_cast<int>(request.prompt.size() + output.size()); }
    bool draws_on_device() const;
    std::array<int32_t, 4> positions(int32_t index) const;

    // These are in engine/images.cpp.
    void place_images();
    int end_outside_images(int start, int end) const;
    bool fetch_images(int start, int end);
    void add_image_rows(int start, int end, Step& step);
  };

  // What one run of a submitted step owes its job.
  struct Receipt {
    std::shared_ptr<Job> job;
    Run::Kind kind = Run::Kind::kPrompt;
    int start = 0, end = 0;
    int outputs = 0;
    bool drawn = false;
    std::vector<Token> drafts;  // its last rows, which count as fed only once they prove right
  };

  struct Batch {
    Step step;
    std::vector<Receipt> receipts;
    int host_rows = 0;
  };

  Batch schedule();
  bool is_generating(const Job& job) const;
  bool awaits_tokens() const;
  bool admit(Job& job, int rows);
  DraftBudget draft_budget(const Job& job) const;
  std::vector<Token> draft(Job& job);
  bool add_run(Batch& batch, const std::shared_ptr<Job>& job, Run::Kind kind, int rows);
  void preempt_youngest();

  void fail_running(const std::exception_ptr& error);
  void deliver(const std::vector<Receipt>& receipts, StepResult result);
  void deliver_run(const Receipt& run, std::span<const Token> tokens, std::span<float> values,
                   std::span<const float> hidden);
  bool keep_draft(Job& job, Token draft);
  void take_output(Job& job, int position, std::span<float> output);
  void take_token(Job& job, Token token);
  std::optional<Outcome::Reason> limit_reached(const Job& job, int more_tokens) const;
  void end(Job& job, Outcome::Reason reason, const std::exception_ptr& error = nullptr);

  std::unique_ptr<Backend> backend_;
  Histories histories_;
  Speculation speculation_;
  Limits limits_;
  std::deque<std::shared_ptr<Job>> jobs_;  // the oldest first
  std::deque<std::vector<Receipt>> in_flight_;
  RequestId last_id_ = 0;
};

}  // namespace ingot
