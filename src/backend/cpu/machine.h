// What all the operations of one backend share: threads, kernels and scratch.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/row_kernels.h"
#include "backend/cpu/memory.h"
#include "base/thread_pool.h"

namespace ingot::cpu {

// One thread's scratch, which means nothing between tasks.
struct alignas(kCacheLine) Workspace {
  Buffer<float> row;      // one row or head, on its way to somewhere else
  Buffer<float> results;  // of products
  Buffer<float> terms;    // of an expression
  std::vector<const float*> operands;
  Buffer<std::byte> queries;
  Buffer<float> partial, total;  // sums over segments of a cache, or over experts
  Buffer<float> value;           // one head, on its way to the cache
  Buffer<std::byte> codes;
  Buffer<std::byte> stored, packed;  // weights, on their way from the file
  LoweredRows lowered;
};

class Machine {
 public:
  explicit Machine(int threads) : pool(threads), workspaces(pool.size()) {}

  // Throws for a type that the kernels cannot multiply.
  const Product& product(const StorageType& type);

  // Calls `work(begin, end, workspace)` on ranges that cover [0, count).
  template <typename Work>
  void share(int count, const Work& work) {
    pool.run_ranges(count, [&](int begin, int end, int thread) { work(begin, end, workspaces[thread]); });
  }

  // Calls `work(task, workspace)` for each task.
  template <typename Work>
  void for_each(int count, const Work& work) {
    pool.run(count, [&](int task, int thread) { work(task, workspaces[thread]); });
  }

  const Target target = chosen_target();
  const RowKernels kernels = row_kernels(target);
  ThreadPool pool;
  std::vector<Workspace> workspaces;
  // These pass from one loop of an operation to its next.
  Buffer<std::byte> shared;
  Buffer<float> shared_floats;

 private:
  std::map<const StorageType*, std::unique_ptr<Product>> products_;
};

}  // namespace ingot::cpu
