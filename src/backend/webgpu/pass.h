// A step runs as passes through the graph, each with one kind of row. This describes a pass to the kernels, as the
// words that shaders/common.wgsl reads.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backend/step.h"
#include "backend/webgpu/program.h"

namespace ingot::webgpu {

constexpr int kRowWords = 12, kDrawWords = 9;
constexpr int kTileRows = 16;  // of a prompt's run, which attention takes together
constexpr int kLeastSpan = 256;

// All that decides a pass's dispatches.
struct PassShape {
  Run::Kind kind = Run::Kind::kGenerated;
  int rows = 1;
  int runs = 1;
  int outputs = 1;
  int draws = 1;
  int tiles = 1;             // a generated row is one
  int longest = kLeastSpan;  // of a generated pass: a power of two that covers each context

  // Where each array of the description starts, in words. Rows come first; turns, pages and embeddings, last.
  int64_t runs_at() const { return int64_t{rows} * kRowWords; }
  int64_t draws_at() const { return runs_at() + 4 * runs; }
  int64_t selection_at() const { return draws_at() + kDrawWords * draws; }
  int64_t tiles_at() const { return selection_at() + outputs; }
  int64_t adapters_at() const { return tiles_at() + 2 * tiles; }
  int64_t turns_at(const Program& program, const Rotation& rotation) const;

  auto operator<=>(const PassShape&) const = default;
};

// These take a step that has one kind of row.
PassShape shape_of(const Step& pass);
std::vector<uint32_t> describe_pass(const Step& pass, const Program& program);

// The rows before this one, and the rest.
std::pair<Step, Step> cut_step(const Step& step, int row);

// A row near the middle that no earlier row attends to.
std::optional<int> middle_cut(const Step& step);

}  // namespace ingot::webgpu
