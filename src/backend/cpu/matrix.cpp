#include "backend/cpu/matrix.h"

#include <algorithm>

#include "backend/cpu/kernels/code_layout.h"

namespace ingot::cpu {
namespace {

// Up to this many rows of input stay in L2 whole, and the time goes in reading weights.
constexpr int kFewRows = 16;

void add_remainders(float* results, int rows, int width) {
  for (int row = 0; row < rows; ++row) {
    const float* pair = results + 2 * row * width;
    std::transform(pair, pair + width, pair + width, results + row * width, std::plus());
  }
}

}  // namespace

void EncodedRows::encode(int row, const float* values) const {
  float remainder[std::max(kCodeChunk, kFloatChunk)];
  for (int chunk = 0, column = 0; column < columns; ++chunk, column += format->chunk_columns) {
    const size_t count = std::min(format->chunk_columns, columns - column);
    format->encode(*format, {values + column, count}, at(chunk, row), remainders ? remainder : nullptr);
    if (remainders) format->encode(*format, {remainder, count}, at(chunk, row) + format->chunk_bytes, nullptr);
  }
}

// A sweep takes some panels from their first chunk to their last. With few rows it is narrow, so that memory is read in
// order. With many it has all of the panels, so that they share each chunk of input while that is in L2.
void PackedMatrix::multiply(int matrix, Range panel_range, const EncodedRows& input, Range input_rows, float* results,
                            const std::byte* upcoming) const {
  const int chunk_columns = input.format->chunk_columns, width = panel_range.size() * product->panel_rows();
  const int64_t chunk_bytes = product->panel_bytes(chunk_columns);
  const int row_count = input_rows.size() * input.copies();
  const int sweep = row_count <= kFewRows ? product->streams() : panel_range.size();
  const std::byte* first = panel(matrix, panel_range.begin);
  for (int done = 0; done < panel_range.size(); done += sweep, first += sweep * panel_bytes) {
    const std::byte* next_sweep = done + sweep < panel_range.size() ? first + sweep * panel_bytes : upcoming;
    for (int chunk = 0, column = 0; column < columns; ++chunk, column += chunk_columns) {
      const std::byte* weights = first + chunk * chunk_bytes;
      product->multiply({.weights = weights,
                         .panels = std::min(sweep, panel_range.size() - done),
                         .panel_stride = panel_bytes,
                         .lookahead = column + chunk_columns < columns ? chunk_bytes : next_sweep - weights,
                         .columns = std::min(chunk_columns, columns - column),
                         .input = input.at(chunk, input_rows.begin),
                         .rows = row_count,
                         .input_is_cold = row_count > kFewRows,
                         .results = results + done * product->panel_rows(),
                         .result_stride = width,
                         .accumulate = chunk > 0});
    }
  }
  if (input.remainders) add_remainders(results, input_rows.size(), width);
}

}  // namespace ingot::cpu
