#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>

#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.h"
#include "base/processors.h"

namespace ingot {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWithAnyCountOfThreads) {
  for (const int threads : {1, 2, 9}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 200; ++count) {
      std::vector<int> runs(count), running(threads);
      pool.run(count, [&](int task, int thread) {
        runs[task] += ++running.at(thread);
        --running[thread];
      });
      ASSERT_EQ(std::ranges::count(runs, 1), count) << threads << " threads";
    }
  }
}

TEST(ThreadPool, PassesOnAnExceptionAndCarriesOn) {
  ThreadPool pool(3);
  const auto fail_once = [](int task, int /*thread*/) {
    if (task == 70) fail("task {}", task);
  };
  EXPECT_THROW(pool.run(100, fail_once), Error);
  std::atomic<int> sum = 0;
  pool.run(100, [&](int task, int /*thread*/) { sum += task; });
  EXPECT_EQ(sum, 4950);
}

TEST(ThreadPool, SleepsWhenIdleAndWakesForWork) {
  ThreadPool pool(2);
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);

  // Neither task can end until another thread has begun the other.
  std::atomic<int> begun = 0;
  pool.run(2, [&](int /*task*/, int /*thread*/) {
    for (++begun; begun < 2;) std::this_thread::yield();
  });
}

TEST(ThreadPool, RefusesAnAbsurdCountOfThreads) {
  EXPECT_THROW(ThreadPool{-1}, Error);
  EXPECT_THROW(ThreadPool{kMaxThreads + 1}, Error);
}

TEST(Processors, CountsPhysicalCoresWithinTheQuota) {
  const auto root = std::filesystem::temp_directory_path() / ("ingot-processors-" + std::to_string(getpid()));
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  };
  const std::vector<int> all = {0, 1, 2, 3, 4, 5, 6, 7};
  for (const int processor : all) {
    write(formatted("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor),
          formatted("{},{}", processor % 4, processor % 4 + 4));
  }
  EXPECT_EQ(usable_cores(all, root), 4);
  EXPECT_EQ(usable_cores({1, 2, 5}, root), 2);

  write("proc/self/cgroup", "0::/pod/box");
  write("sys/fs/cgroup/pod/box/cpu.max", "max 100000");
  write("sys/fs/cgroup/pod/cpu.max", "350000 100000");
  EXPECT_EQ(usable_cores(all, root), 3);

  write("proc/self/cgroup", "5:memory:/pod\n4:cpu,cpuacct:/box");
  write("sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_quota_us", "50000");
  write("sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_period_us", "100000");
  EXPECT_EQ(usable_cores(all, root), 1);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace ingot
