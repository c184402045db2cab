// The engine requests of one HTTP request, seen from that request's thread. Destroying it cancels what is left of them.
#pragma once

#include "server/served_model.h"

namespace ingot::server {

constexpr size_t kMaxBatch = 2048;  // prompts, choices, inputs or documents in one HTTP request

class Work {
 public:
  using Task = std::function<void()>;

  explicit Work(std::shared_ptr<ServedModel> model) : model_(std::move(model)) {}
  Work(const Work&) = delete;
  ~Work() { *abandoned_ = true; }

  // A function, for the engine's thread, that has `wait` run a task. It is safe to call after this is gone.
  std::function<void(Task)> poster() const;
  void start(std::vector<Request> requests);

  // Runs tasks until every request has ended, and `after_tasks` between times. Throws if a request fails, or with
  // kInterrupted if the client leaves.
  void wait(const std::function<bool()>& gone, const Task& after_tasks = {});

 private:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable filled;
    std::vector<Task> tasks;
  };

  std::shared_ptr<ServedModel> model_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  ServedModel::Abandoned abandoned_ = std::make_shared<std::atomic<bool>>(false);
  size_t unfinished_ = 0;
};

}  // namespace ingot::server
