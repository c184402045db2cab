#include "backend/cpu/attention_segment.h"

#include <algorithm>
#include <cmath>

namespace ingot::cpu {
namespace {

// Calls `work(tokens, page)` for each page's part of `range`, where `tokens` is cache indices and `page` is the head's.
template <typename Work>
void for_each_page(const SegmentTask& task, Range range, const Work& work) {
  for (int begin = range.begin, end = 0; begin < range.end; begin = end) {
    end = std::min(range.end, round_up(begin + 1, kPageTokens));
    work(Range{begin, end}, task.cache.head(task.slot, task.run, begin, task.head));
  }
}

// The scores of whole panels of keys. Each page prefetches the next, and the last the first page's values.
void score(const SegmentTask& task, Range keys, int origin, float* scores) {
  const PagedCache::Layout& layout = task.cache.layout(task.slot);
  const Multiplier& product = *layout.key_product;
  const auto page_of = [&](int index) { return task.cache.head(task.slot, task.run, index, task.head); };
  for_each_page(task, keys, [&](Range tokens, const std::byte* page) {
    const std::byte* upcoming = tokens.end < keys.end ? page_of(tokens.end) : page_of(keys.begin) + layout.values;
    const std::byte* panel = page + tokens.begin % kPageTokens / product.panel_rows() * layout.key_panel_bytes;
    for (int column = 0; column < task.queries.columns; column += kFloatChunk) {
      product.multiply({.weights = panel + product.panel_bytes(column),
                        .panels = tokens.size() / product.panel_rows(),
                        .panel_stride = layout.key_panel_bytes,
                        .lookahead = upcoming - page,
                        .columns = std::min(kFloatChunk, task.queries.columns - column),
                        .input = task.queries.at(column / kFloatChunk, 0),
                        .rows = task.queries.rows,
                        .results = scores + tokens.begin - origin,
                        .result_stride = kFloatStride,
                        .accumulate = column > 0});
    }
  });
}

// Reads only values that the sequence has written: a page may hold NaN from its last use, which a weight of 0 would
// keep.
void sum_values(const SegmentTask& task, Range keys, int origin, float* weights, const PartialRows& out,
                Workspace& workspace) {
  const PagedCache::Layout& layout = task.cache.layout(task.slot);
  const Multiplier& product = *layout.value_product;
  for_each_page(task, keys, [&](Range tokens, const std::byte* page) {
    const std::byte* next =
        tokens.end < task.keys.end ? task.cache.head(task.slot, task.run, tokens.end, task.head) : page;
    for (int row = 0; row < task.queries.rows && layout.is_quantized(); ++row) {
      task.kernels.multiply(std::span(weights + row * kFloatStride + tokens.begin - origin, tokens.size()),
                            reinterpret_cast<const float*>(page + layout.value_scales) + tokens.begin % kPageTokens);
    }
    prefetch_bytes(next + layout.value_scales, layout.size - layout.value_scales);
    const std::byte* values = task.cache.values(task.slot, page, tokens, workspace);
    product.multiply({.weights = values + product.panel_bytes(tokens.begin % kPageTokens),
                      .panels = layout.value_panels,
                      .panel_stride = layout.value_panel_bytes,
                      .lookahead = layout.only_keys ? 0 : next - page - (tokens.end < keys.end ? 0 : layout.values),
                      .columns = tokens.size(),
                      .input = reinterpret_cast<const std::byte*>(weights + tokens.begin - origin),
                      .rows = task.queries.rows,
                      .results = out.data,
                      .result_stride = out.stride(),
                      .accumulate = tokens.begin > keys.begin});
  });
}

}  // namespace

void SegmentTask::attend(int segment, const PartialRows& out, Workspace& workspace) const {
  const int origin = segment * kSegmentTokens, panel_rows = cache.panel_rows();
  const Range seen{std::max(keys.begin, origin), std::min(keys.end, origin + kSegmentTokens)};
  const Range panels{seen.begin / panel_rows * panel_rows, round_up(seen.end, panel_rows)};
  float* scores = workspace.results.reserve(queries.rows * kFloatStride);
  score(*this, panels, origin, scores);
  const int heads = queries.rows / visible.size();
  for (int row = 0; row < queries.rows; ++row) {
    const auto [begin, end] = visible[row / heads];
    const std::span<float> row_scores(scores + row * kFloatStride + panels.begin - origin, panels.size());
    out.totals(row) = kernels.exponentiate(row_scores, begin - panels.begin, end - panels.begin, soft_cap);
  }
  sum_values(*this, seen, origin, scores, out, workspace);
}

void merge_partial(const RowKernels& kernels, const PartialRows& next, int rows, const PartialRows& total) {
  for (int row = 0; row < rows; ++row) {
    SoftmaxTotals& totals = total.totals(row);
    const auto [highest, sum] = next.totals(row);
    const bool rises = highest > totals.highest;
    const float decay = std::exp(-std::fabs(highest - totals.highest));
    const float old_factor = rises ? decay : 1, new_factor = rises ? 1 : decay;
    kernels.blend(std::span(total.values(row), total.value_columns), old_factor, next.values(row), new_factor,
                  total.values(row));
    totals = {.highest = std::max(highest, totals.highest), .sum = totals.sum * old_factor + sum * new_factor};
  }
}

}  // namespace ingot::cpu
