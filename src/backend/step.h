// One step of work for a backend: a ragged batch, with the rows of many sequences, prompts and decodes mixed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/draw.h"
#include "base/token.h"

namespace ingot {

constexpr int kPageTokens = 64;

// Small and dense within a page table. A backend allocates a page when it first sees its number.
using PageId = int32_t;
constexpr PageId kNoPage = -1;

struct Row {
  static constexpr Token kLastDrawn = -1;  // what the previous step drew for this sequence, which may be uncollected
  static constexpr Token kEmbedded = -2;   // the next row of Step::embeddings

  Token token = 0;
  std::array<int32_t, 4> positions{};  // all equal, for text
  int32_t visible_end = 0;             // its own cache index plus one, or more to attend ahead within its run
};

struct AdapterChoice {
  int adapter = 0;
  float scale = 1;

  bool operator==(const AdapterChoice&) const = default;
};

// Consecutive rows of one sequence. A step has at most one run of each.
struct Run {
  // The kind, and never the batch, selects a row's arithmetic.
  enum class Kind { kPrompt, kGenerated };

  int sequence = 0;  // below BackendOptions::max_sequences
  Kind kind = Kind::kPrompt;
  int32_t start = 0;  // the first row's cache index; what the cache holds from there on is overwritten
  int count = 0;
  // [page table][cache index / kPageTokens], up to the run's end. Pages behind a window are kNoPage.
  std::vector<std::vector<PageId>> pages;
  int outputs = 0;                      // how many of its last rows need the output
  std::optional<Draw> draw;             // if set, those rows give tokens in place of logits
  bool stretched = false;               // see Rotation
  std::vector<AdapterChoice> adapters;  // see ChooseAdapters
};

struct Step {
  std::vector<Run> runs;  // generated runs come first
  std::vector<Row> rows;  // of each run in turn
  std::vector<float> embeddings;
};

struct StepResult {
  std::vector<float> values;  // [output rows of runs without a draw, the graph's output width]
  std::vector<Token> tokens;  // for the output rows of runs with one
  std::vector<float> hidden;  // for every row, if the graph has such a value
};

}  // namespace ingot
