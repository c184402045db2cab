// Feeds a backend by hand, with none of the engine.
#pragma once

#include <map>
#include <span>
#include <string>

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot::testing {

class Driver {
 public:
  // The next rows of a sequence. A sequence's tokens depend only on its number and their index.
  struct Feed {
    int sequence = 0;
    int count = 1;
    Run::Kind kind = Run::Kind::kPrompt;
    int outputs = -1;  // -1 for all
    std::optional<Draw> draw;
  };

  Driver(const std::string& device, Graph graph, const BackendOptions& options = {});

  Backend& backend() { return *backend_; }
  Step next_step(const std::vector<Feed>& feeds);
  StepResult run(const Step& step);
  std::vector<float> feed(const std::vector<Feed>& feeds) { return run(next_step(feeds)).values; }

  // Every output of `prompt` rows in steps of `chunk`, and then of `generated` rows one at a time.
  std::vector<float> outputs(int prompt, int chunk, int generated, int sequence = 0);

  void undo(int sequence, int rows) { sequences_[sequence].length -= rows; }
  // Of a graph with no pages.
  void copy(int from, int to);
  void restart(int sequence) { sequences_[sequence].length = 0; }

 private:
  struct Sequence {
    int length = 0;
    std::vector<PageId> pages;
  };

  std::unique_ptr<Backend> backend_;
  std::vector<int> windows_;
  std::map<int, Sequence> sequences_;
  PageId pages_ = 0;
};

// The error of the worst row of `width` values, as a fraction of a typical row's length. NaN is infinitely wrong.
double relative_error(std::span<const float> actual, std::span<const float> expected, int width);

}  // namespace ingot::testing
