#include "backend/cuda/pass.h"

#include <algorithm>
#include <bit>
#include <span>

#include "backend/cuda/kernels/arguments.cuh"

namespace ingot::cuda {
namespace {

constexpr int64_t kArrayAlignment = 16;

int64_t padded(int64_t bytes) { return (bytes + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment; }

template <typename Array>
void append(std::vector<std::byte>& bytes, const Array& array) {
  const std::span<const std::byte> added = std::as_bytes(std::span(array));
  bytes.insert(bytes.end(), added.begin(), added.end());
  bytes.resize(padded(bytes.size()));
}

class PassWriter {
 public:
  PassWriter(const Step& step, Run::Kind kind) : step_(step), pass_{.shape = {.kind = kind}} {
    const int embedded = std::ranges::count(step.rows, Row::kEmbedded, &Row::token);
    embedding_width_ = embedded == 0 ? 0 : step.embeddings.size() / embedded;
  }

  // Takes every run of the step in turn, to keep count of what those of the other kind use.
  void add(const Run& run, Pages& pages, const DrawnTokens& drawn) {
    const std::span<const Row> rows = std::span(step_.rows).subspan(step_rows_, run.count);
    if (run.kind == pass_.shape.kind) {
      runs_.push_back({.states = pages.states(run.sequence),
                       .first_row = static_cast<int>(rows_.size()),
                       .rows = run.count,
                       .fresh = run.start == 0});
      static_assert(kMaxAdapters == kMaxStackedAdapters);
      std::ranges::transform(run.adapters, runs_.back().adapters, &AdapterChoice::adapter);
      std::ranges::transform(run.adapters, runs_.back().adapter_scales, &AdapterChoice::scale);
      add_outputs(run, drawn);
      add_attention(run, rows);
      add_rows(run, rows, pages);
    }
    step_rows_ += run.count;
    step_draws_ += run.draw ? run.outputs : 0;
    step_embedded_ += std::ranges::count(rows, Row::kEmbedded, &Row::token);
  }

  Pass finish() && {
    PassShape& shape = pass_.shape;
    shape.rows = rows_.size();
    shape.runs = runs_.size();
    shape.outputs = selection_.size();
    shape.draws = draws_.size();
    shape.query_tiles = query_tiles_.size();
    const int64_t embeddings_at = shape.pages_at() + padded(pages_.size() * sizeof(std::byte*));
    for (RowData& row : rows_) {
      row.pages += shape.pages_at() / sizeof(std::byte*);
      row.embedding = row.token == Row::kEmbedded ? row.embedding + embeddings_at / sizeof(float) : 0;
    }
    append(pass_.description, rows_);
    append(pass_.description, runs_);
    append(pass_.description, draws_);
    append(pass_.description, selection_);
    append(pass_.description, query_tiles_);
    append(pass_.description, pages_);
    append(pass_.description, embeddings_);
    return std::move(pass_);
  }

 private:
  void add_outputs(const Run& run, const DrawnTokens& drawn) {
    if (!run.draw && run.outputs > 0) pass_.wanted.push_back({static_cast<int>(selection_.size()), run.outputs});
    for (int i = 0; i < run.outputs; ++i) {
      const int row = run.count - run.outputs + i;
      if (run.draw) {
        draws_.push_back({.seed = run.draw->seed,
                          .token = drawn.of_step + step_draws_ + i,
                          .last_drawn = i + 1 == run.outputs ? drawn.by_sequence + run.sequence : nullptr,
                          .temperature = run.draw->temperature,
                          .top_p = run.draw->top_p,
                          .min_p = run.draw->min_p,
                          .top_k = run.draw->top_k,
                          .index = run.start + row,
                          .output_row = static_cast<int>(selection_.size())});
      }
      selection_.push_back(rows_.size() + row);
    }
  }

  void add_attention(const Run& run, std::span<const Row> rows) {
    if (run.kind == Run::Kind::kGenerated) {
      const int end = run.start + run.count;
      const unsigned spans = end <= kLongestUnsplit ? 1 : ceil_div(end, kLeastSpan);
      pass_.shape.spans = std::max<int>(pass_.shape.spans, std::bit_ceil(spans));
      return;
    }
    for (int first = 0; first < run.count; first += kPromptTileRows) {
      const int count = std::min(kPromptTileRows, run.count - first);
      const int end = std::ranges::max(rows.subspan(first, count), {}, &Row::visible_end).visible_end;
      query_tiles_.push_back({.first_row = static_cast<int>(rows_.size()) + first, .rows = count, .visible_end = end});
    }
  }

  void add_rows(const Run& run, std::span<const Row> rows, Pages& pages) {
    RowData data{.sequence = run.sequence,
                 .index = run.start,
                 .pages = static_cast<int>(pages_.size()),
                 .page_count = ceil_div(run.start + run.count, kPageTokens),
                 .stretched = run.stretched};
    for (int table = 0; table < run.pages.size(); ++table) {
      for (int i = 0; i < data.page_count; ++i) pages_.push_back(pages.address(table, run.pages[table][i]));
    }
    auto embedding = step_.embeddings.begin() + step_embedded_ * embedding_width_;
    for (const Row& row : rows) {
      data.token = row.token;
      data.embedding = embeddings_.size();
      data.visible_end = row.visible_end;
      std::ranges::copy(row.positions, data.positions);
      rows_.push_back(data);
      ++data.index;
      if (row.token != Row::kEmbedded) continue;
      embeddings_.insert(embeddings_.end(), embedding, embedding + embedding_width_);
      embedding += embedding_width_;
    }
  }

  const Step& step_;
  int64_t embedding_width_;
  int step_rows_ = 0, step_draws_ = 0, step_embedded_ = 0;  // before the next run
  Pass pass_;
  std::vector<RowData> rows_;
  std::vector<RunData> runs_;
  std::vector<DrawData> draws_;
  std::vector<int> selection_;
  std::vector<QueryTile> query_tiles_;
  std::vector<std::byte*> pages_;
  std::vector<float> embeddings_;
};

}  // namespace

int64_t PassShape::runs_at() const { return padded(rows * sizeof(RowData)); }
int64_t PassShape::draws_at() const { return runs_at() + padded(runs * sizeof(RunData)); }
int64_t PassShape::selection_at() const { return draws_at() + padded(draws * sizeof(DrawData)); }
int64_t PassShape::query_tiles_at() const { return selection_at() + padded(outputs * sizeof(int)); }
int64_t PassShape::pages_at() const { return query_tiles_at() + padded(query_tiles * sizeof(QueryTile)); }

Pass describe_pass(const Step& step, Run::Kind kind, Pages& pages, DrawnTokens drawn) {
  PassWriter writer(step, kind);
  for (const Run& run : step.runs) writer.add(run, pages, drawn);
  return std::move(writer).finish();
}

}  // namespace ingot::cuda
