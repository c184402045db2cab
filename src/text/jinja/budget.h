// The limits of a template, which comes with a model and so is not trusted. They are counted by thread, so that any
// operation on values can charge for its work.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ingot::jinja {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr int64_t kMaxSteps = 50'000'000;
constexpr int kMaxDepth = 500;                         // of syntax, of values, and of evaluation with its macro calls
constexpr size_t kMaxTextBytes = size_t{1} << 26;      // of the output, and of any one string
constexpr int64_t kMaxMemoryBytes = int64_t{1} << 29;  // of the values alive at one time

void reset_budget();
// Raises the limit of steps until the next reset.
void allow_steps(int64_t more);
void spend_steps(int64_t steps);
// For reading or copying them in bulk.
inline void spend_on_bytes(size_t bytes) { spend_steps(1 + static_cast<int64_t>(bytes / 128)); }
void check_text_size(size_t bytes);
void check_depth(int depth);
// That `count` more things of `bytes` each would fit.
void check_memory(int64_t count, size_t bytes);

// One level of recursion, for as long as it lives.
class Nesting {
 public:
  Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting();
};

// Memory in use, for as long as it lives.
class MemoryCharge {
 public:
  explicit MemoryCharge(size_t bytes) { add(bytes); }
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge();

  void add(size_t bytes);

 private:
  int64_t bytes_ = 0;
};

}  // namespace ingot::jinja
