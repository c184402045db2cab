#include "api/work.h"

#include "base/error.h"

namespace ingot {

std::function<void(Work::Task)> Work::poster() const {
  return [mailbox = mailbox_](Task task) {
    const std::scoped_lock lock(mailbox->mutex);
    mailbox->tasks.push_back(std::move(task));
    mailbox->filled.notify_one();
  };
}

void Work::Mailbox::fail(const std::exception_ptr& cause) {
  const std::scoped_lock lock(mutex);
  if (!error) error = cause;
  filled.notify_one();
}

void Work::start(std::vector<Request> requests) {
  unfinished_ = requests.size();
  for (Request& request : requests) {
    request.on_end = [this, mailbox = mailbox_, post = poster(),
                      inner = std::move(request.on_end)](const Outcome& end) {
      try {
        if (end.error) return mailbox->fail(end.error);
        if (inner) inner(end);
        post([this] { --unfinished_; });
      } catch (...) {
        mailbox->fail(std::current_exception());
      }
    };
  }
  model_->submit(std::move(requests), abandoned_, std::bind_front(&Mailbox::fail, mailbox_));
}

void Work::poll(std::chrono::milliseconds patience) {
  std::unique_lock lock(mailbox_->mutex);
  mailbox_->filled.wait_for(lock, patience, [&] { return !mailbox_->tasks.empty() || mailbox_->error; });
  const std::vector<Task> tasks = std::exchange(mailbox_->tasks, {});
  const std::exception_ptr error = mailbox_->error;
  lock.unlock();
  try {
    for (const Task& task : tasks) task();
  } catch (...) {
    mailbox_->fail(std::current_exception());
    throw;
  }
  if (error) std::rethrow_exception(error);
}

void Work::wait(const std::function<bool()>& gone, const Task& after_tasks) {
  constexpr std::chrono::milliseconds kCheckOnClient(20);
  while (!finished()) {
    poll(kCheckOnClient);
    if (gone()) fail(Error::Kind::kInterrupted, "the client left");
    if (after_tasks) after_tasks();
  }
}

}  // namespace ingot
