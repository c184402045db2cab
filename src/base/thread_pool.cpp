#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <system_error>
#include <utility>

#ifdef __EMSCRIPTEN__
#include <emscripten/threading.h>
#endif

#include "base/error.h"
#include "base/processors.h"

namespace ingot {
namespace {

// Longer than the pause between two decode steps, since waking a thread takes tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{500};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#elif defined(__EMSCRIPTEN__)
  emscripten_current_thread_process_queued_calls();
#endif
}

#ifdef __EMSCRIPTEN__  // where the library's own waiting polls
void sleep_while(const std::atomic<int32_t>& value, int32_t old) {
  const double milliseconds = emscripten_is_main_runtime_thread() ? 0.1 : INFINITY;  // it reads files for the others
  emscripten_futex_wait(const_cast<std::atomic<int32_t>*>(&value), old, milliseconds);
}
void wake(std::atomic<int32_t>& value) { emscripten_futex_wake(&value, kMaxThreads); }
#else
void sleep_while(const std::atomic<int32_t>& value, int32_t old) { value.wait(old); }
void wake(std::atomic<int32_t>& value) { value.notify_all(); }
#endif

}  // namespace

ThreadPool::ThreadPool(int threads)
    : size_(threads == 0 ? usable_cores() : threads), oversubscribed_(size_ > std::ssize(allowed_processors())) {
  require_between("threads", size_, 1, kMaxThreads);
  shares_ = std::vector<Share>(size_);
  try {
    for (int thread = 1; thread < size_; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(Error::Kind::kSystem, "cannot start {} threads: {}", size_, error.what());
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  ++loops_started_;
  wake(loops_started_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_loop(int count, const void* context, Function function) {
  if (count <= 0) return;
  if (count == 1 || size_ == 1) return function(context, 0, count, 0);

  const int32_t ended = loops_ended_;
  context_ = context;
  function_ = function;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto start_of = [&](uint64_t thread) { return (count * thread + size_ - 1) / size_; };
  for (int thread = 0; thread < size_; ++thread) {
    shares_[thread].claims.store(start_of(thread + 1) << 32 | start_of(thread), std::memory_order_release);
  }
  ++loops_started_;
  wake(loops_started_);
  take_tasks(0);
  await_change(loops_ended_, ended);
  if (failed_) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::serve(int thread) {
  for (int32_t seen = loops_started_; !stopping_; seen = loops_started_) {
    take_tasks(thread);
    await_change(loops_started_, seen);
  }
}

void ThreadPool::take_tasks(int thread) {
  // The caller tries every share. A worker takes steps that double, so that ending a loop is not quadratic in threads.
  int done = 0;
  for (int distance = 0; distance < size_; distance += thread == 0 ? 1 : std::max(1, distance)) {
    done += drain(shares_[(thread + distance) % size_], thread);
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) {
    ++loops_ended_;
    wake(loops_ended_);
  }
}

// Returns how many tasks it ran.
int ThreadPool::drain(Share& share, int thread) {
  const auto unclaimed = [](uint64_t claims) {
    return static_cast<int64_t>(claims >> 32) - static_cast<uint32_t>(claims);
  };
  int done = 0;
  for (int64_t left; (left = unclaimed(share.claims.load(std::memory_order_relaxed))) > 0;) {
    const int64_t wanted = std::max<int64_t>(1, left / 3);
    const uint64_t claims = share.claims.fetch_add(wanted, std::memory_order_acquire);
    const int count = std::min(wanted, unclaimed(claims));
    if (count <= 0) break;
    const int begin = static_cast<uint32_t>(claims);
    try {
      function_(context_, begin, begin + count, thread);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    done += count;
  }
  return done;
}

void ThreadPool::await_change(const std::atomic<int32_t>& value, int32_t old) const {
  if (value != old) return;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (int spins = 1; value == old; ++spins) {
    oversubscribed_ ? std::this_thread::yield() : relax();
    if (spins % 16 == 0 && std::chrono::steady_clock::now() > deadline) sleep_while(value, old);
  }
}

}  // namespace ingot
