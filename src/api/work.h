// Some requests to a served model, seen from the thread that waits for them. Destroying it cancels what is left.
#pragma once

#include "api/served_model.h"

namespace ingot {

constexpr size_t kMaxBatch = 2048;  // prompts, choices, inputs or documents in one HTTP request

class Work {
 public:
  using Task = std::function<void()>;

  explicit Work(std::shared_ptr<ServedModel> model) : model_(std::move(model)) {}
  Work(const Work&) = delete;
  ~Work() { *abandoned_ = true; }

  // A function, for the engine's thread, that has `poll` run a task. It is safe to call after this is gone.
  std::function<void(Task)> poster() const;
  void start(std::vector<Request> requests);

  bool finished() const { return unfinished_ == 0; }
  // Runs the tasks that have come, waiting up to `patience` for the first. Throws from when a request has failed.
  void poll(std::chrono::milliseconds patience);
  // Polls until every request has ended, with `after_tasks` between times. Throws kInterrupted if the client leaves.
  void wait(const std::function<bool()>& gone, const Task& after_tasks = {});

 private:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable filled;
    std::vector<Task> tasks;
    std::exception_ptr error;  // apart from the tasks, so that it can be told when memory has run out

    void fail(const std::exception_ptr& cause);
  };

  std::shared_ptr<ServedModel> model_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  ServedModel::Abandoned abandoned_ = std::make_shared<std::atomic<bool>>(false);
  size_t unfinished_ = 0;
};

}  // namespace ingot
