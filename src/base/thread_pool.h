// Threads that share loops of a few microseconds or more.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace ingot {

constexpr int kMaxThreads = 1024;

// Each thread has a contiguous share of a loop, which keeps its prefetching and its cache useful. It claims that in
// shrinking ranges and then helps with the shares of others, so fast and slow cores finish together. A loop ends when
// its tasks are done, and waits for no thread that holds none: one that is asleep or descheduled costs nothing.
class ThreadPool {
 public:
  // The caller of `run` is one of the threads. 0 means usable_cores().
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  int size() const { return size_; }

  // Calls `work(begin, end, thread)` on ranges that cover [0, count), with `thread` below size(). When all have ended,
  // throws the first exception that any threw. One loop runs at a time.
  template <typename Work>
  void run_ranges(int count, const Work& work) {
    run_loop(count, &work, [](const void* context, int begin, int end, int thread) {
      (*static_cast<const Work*>(context))(begin, end, thread);
    });
  }

  // Likewise, with `work(task, thread)` for each task.
  template <typename Work>
  void run(int count, const Work& work) {
    run_ranges(count, [&](int begin, int end, int thread) {
      for (int task = begin; task < end; ++task) work(task, thread);
    });
  }

 private:
  using Function = void (*)(const void* context, int begin, int end, int thread);
  static constexpr size_t kCacheLine = 64;

  // The end of its tasks in the high half, and the first unclaimed in the low. A claim reads both at once, so a thread
  // that comes late claims from whichever loop is then running.
  struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> claims = 0;
  };

  void run_loop(int count, const void* context, Function function);
  void serve(int thread);
  void take_tasks(int thread);
  int drain(Share& share, int thread);
  void await_change(const std::atomic<int32_t>& value, int32_t old) const;
  void stop();

  int size_;
  bool oversubscribed_;
  std::vector<std::thread> workers_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;

  std::vector<Share> shares_;  // by thread
  alignas(kCacheLine) std::atomic<int32_t> loops_started_ = 0;
  const void* context_ = nullptr;
  Function function_ = nullptr;
  alignas(kCacheLine) std::atomic<int32_t> unfinished_ = 0;
  std::atomic<int32_t> loops_ended_ = 0;
};

}  // namespace ingot
