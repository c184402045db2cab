#include "backend/webgpu/pass.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/host_backend.h"

namespace ingot::webgpu {
namespace {

constexpr uint32_t kNowhere = 0xFFFFFFFF;

int tile_rows(const Run& run) { return run.kind == Run::Kind::kPrompt ? kTileRows : 1; }

int64_t embedding_width(const Step& step) {
  return step.embeddings.size() / std::max<int64_t>(1, std::ranges::count(step.rows, Row::kEmbedded, &Row::token));
}

class PassWriter {
 public:
  PassWriter(const Step& pass, const Program& program) : pass_(pass), program_(program) {}

  std::vector<uint32_t> write() && {
    for (int first = 0; const Run& run : pass_.runs) {
      put(runs_, run.sequence, first, run.count, run.start == 0);
      for (int row = 0; row < run.count; row += tile_rows(run))
        put(tiles_, first + row, std::min(tile_rows(run), run.count - row));
      add_outputs(run, first);
      add_rows(run, first);
      first += run.count;
    }
    std::vector<float> adapters(pass_.rows.size() * 2 * program_.adapter_choices);
    write_adapter_routes(pass_, program_.adapter_choices, adapters.data(), 2 * program_.adapter_choices);
    std::vector<uint32_t> words = std::move(rows_);
    for (const auto* array : {&runs_, &draws_, &selection_, &tiles_})
      words.insert(words.end(), array->begin(), array->end());
    for (const float value : adapters) put(words, value);
    for (const Rotation& rotation : program_.rotations) add_turns(rotation, words);
    for (size_t row = 0; row < pass_.rows.size(); ++row) {
      words[row * kRowWords + kPagesWord] += words.size();
      words[row * kRowWords + kEmbeddingWord] += words.size() + pages_.size();
    }
    words.insert(words.end(), pages_.begin(), pages_.end());
    for (const float value : pass_.embeddings) put(words, value);
    return words;
  }

 private:
  static constexpr int kPagesWord = 4, kEmbeddingWord = 6;

  static uint32_t word_of(float value) { return std::bit_cast<uint32_t>(value); }
  static uint32_t word_of(std::integral auto value) { return static_cast<uint32_t>(value); }
  static void put(std::vector<uint32_t>& words, auto... values) { (words.push_back(word_of(values)), ...); }

  void add_outputs(const Run& run, int first) {
    for (int row = run.count - run.outputs; row < run.count; ++row) {
      if (const std::optional<Draw>& draw = run.draw) {
        put(draws_, draw->seed, draw->seed >> 32, draw->temperature, draw->top_p, draw->min_p, std::max(0, draw->top_k),
            run.start + row, selection_.size(), row + 1 == run.count ? run.sequence : kNowhere);
      }
      put(selection_, first + row);
    }
  }

  void add_rows(const Run& run, int first) {
    const int64_t page_count = divided_up(run.start + run.count, kPageTokens);
    for (int i = 0; i < run.count; ++i) {
      const Row& row = pass_.rows[first + i];
      put(rows_, row.token, run.sequence, run.start + i, row.visible_end, pages_.size(), page_count, embedded_,
          row.positions[0], row.positions[1], row.positions[2], row.positions[3], 0);
      if (row.token == Row::kEmbedded) embedded_ += embedding_width_;
    }
    for (const std::vector<PageId>& table : run.pages)
      pages_.insert(pages_.end(), table.begin(), table.begin() + page_count);
  }

  void add_turns(const Rotation& rotation, std::vector<uint32_t>& words) const {
    for (auto row = pass_.rows.begin(); const Run& run : pass_.runs) {
      for (const auto end = row + run.count; row < end; ++row) {
        for (size_t pair = 0; pair < rotation.frequencies.size(); ++pair) {
          const auto [cosine, sine] = turn_of(rotation, pair, *row, run.stretched);
          put(words, cosine, sine);
        }
      }
    }
  }

  const Step& pass_;
  const Program& program_;
  int64_t embedding_width_ = embedding_width(pass_), embedded_ = 0;
  std::vector<uint32_t> rows_, runs_, draws_, selection_, tiles_, pages_;
};

}  // namespace

int64_t PassShape::turns_at(const Program& program, const Rotation& rotation) const {
  int64_t row_words = 2 * program.adapter_choices;
  for (auto other = program.rotations.begin(); *other != rotation; ++other) row_words += 2 * other->frequencies.size();
  return adapters_at() + rows * row_words;
}

PassShape shape_of(const Step& pass) {
  PassShape shape{pass.runs[0].kind, static_cast<int>(pass.rows.size()), static_cast<int>(pass.runs.size()), 0, 0, 0};
  for (const Run& run : pass.runs) {
    shape.outputs += run.outputs;
    shape.draws += run.draw ? run.outputs : 0;
    shape.tiles += divided_up(run.count, tile_rows(run));
    if (run.kind == Run::Kind::kGenerated)
      shape.longest = std::max<int>(shape.longest, std::bit_ceil<unsigned>(run.start + run.count));
  }
  return shape;
}

std::vector<uint32_t> describe_pass(const Step& pass, const Program& program) {
  return PassWriter(pass, program).write();
}

std::pair<Step, Step> cut_step(const Step& step, int row) {
  const auto middle = step.rows.begin() + row;
  const int64_t embedded = std::ranges::count(step.rows.begin(), middle, Row::kEmbedded, &Row::token);
  const auto embedding = step.embeddings.begin() + embedded * embedding_width(step);
  Step before{{}, {step.rows.begin(), middle}, {step.embeddings.begin(), embedding}};
  Step after{{}, {middle, step.rows.end()}, {embedding, step.embeddings.end()}};
  for (const Run& run : step.runs) {
    Run first = run, second = run;
    first.count = std::clamp(row, 0, run.count);
    second.start += first.count;
    second.count -= first.count;
    second.outputs = std::min(run.outputs, second.count);
    first.outputs -= second.outputs;
    if (first.count > 0) before.runs.push_back(std::move(first));
    if (second.count > 0) after.runs.push_back(std::move(second));
    row -= run.count;
  }
  return {std::move(before), std::move(after)};
}

std::optional<int> middle_cut(const Step& step) {
  const int rows = step.rows.size();
  std::optional<int> best;
  for (int row = 0; const Run& run : step.runs) {
    for (int index = run.start, seen = 0; index < run.start + run.count; ++index, ++row) {
      if (row > 0 && seen <= index && (!best || std::abs(2 * row - rows) < std::abs(2 * *best - rows))) best = row;
      seen = std::max(seen, step.rows[row].visible_end);
    }
  }
  return best;
}

}  // namespace ingot::webgpu
