#include "text/jinja/budget.h"

#include "base/error.h"

namespace ingot::jinja {
namespace {

struct Spent {
  int64_t steps = 0;
  int64_t most_steps = kMaxSteps;
  int64_t memory = 0;
  int depth = 0;
};

thread_local Spent spent;

}  // namespace

void reset_budget() { spent = {}; }

void allow_steps(int64_t more) { spent.most_steps += more; }

void spend_steps(int64_t steps) {
  spent.steps += steps;
  if (spent.steps > spent.most_steps) fail("the template takes more than the limit of {} steps", spent.most_steps);
}

void check_text_size(size_t bytes) {
  if (bytes > kMaxTextBytes)
    fail("the template makes text longer than the limit of {}", formatted_bytes(kMaxTextBytes));
}

void check_depth(int depth) {
  if (depth > kMaxDepth) fail("the template nests deeper than the limit of {}", kMaxDepth);
}

void check_memory(int64_t count, size_t bytes) {
  if (bytes > 0 && count > (kMaxMemoryBytes - spent.memory) / static_cast<int64_t>(bytes)) {
    fail("the template needs more memory than the limit of {}", formatted_bytes(kMaxMemoryBytes));
  }
}

Nesting::Nesting() {
  spend_steps(1);
  check_depth(spent.depth + 1);
  ++spent.depth;
}

Nesting::~Nesting() { --spent.depth; }

MemoryCharge::~MemoryCharge() { spent.memory -= bytes_; }

void MemoryCharge::add(size_t bytes) {
  check_memory(bytes, 1);
  spend_on_bytes(bytes);
  bytes_ += bytes;
  spent.memory += bytes;
}

}  // namespace ingot::jinja
