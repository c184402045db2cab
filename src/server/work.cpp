#include "server/work.h"

#include "base/error.h"

namespace ingot::server {

std::function<void(Work::Task)> Work::poster() const {
  return [mailbox = mailbox_](Task task) {
    const std::scoped_lock lock(mailbox->mutex);
    mailbox->tasks.push_back(std::move(task));
    mailbox->filled.notify_one();
  };
}

void Work::start(std::vector<Request> requests) {
  unfinished_ = requests.size();
  for (Request& request : requests) {
    request.on_end = [this, post = poster(), inner = std::move(request.on_end)](const Outcome& outcome) {
      if (outcome.error) return post([error = outcome.error] { std::rethrow_exception(error); });
      if (inner) inner(outcome);
      post([this] { --unfinished_; });
    };
  }
  model_->submit(std::move(requests), abandoned_);
}

void Work::wait(const std::function<bool()>& gone, const Task& after_tasks) {
  constexpr std::chrono::milliseconds kCheckOnClient(20);
  while (unfinished_ > 0) {
    std::unique_lock lock(mailbox_->mutex);
    mailbox_->filled.wait_for(lock, kCheckOnClient, [&] { return !mailbox_->tasks.empty(); });
    const std::vector<Task> tasks = std::exchange(mailbox_->tasks, {});
    lock.unlock();
    if (gone()) fail(Error::Kind::kInterrupted, "the client left");
    for (const Task& task : tasks) task();
    if (after_tasks) after_tasks();
  }
}

}  // namespace ingot::server
