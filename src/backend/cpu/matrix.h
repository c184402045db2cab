// A packed matrix, the encoded rows that it multiplies, and the order in which their blocks meet.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/memory.h"

namespace ingot::cpu {

// Rows in the form that a product reads, as [chunk, row], so that a block's input is contiguous.
struct EncodedRows {
  const InputFormat* format = nullptr;
  int rows = 0;
  int columns = 0;
  bool remainders = false;  // each row is followed by what rounding it lost, and so has two rows of results
  std::byte* data = nullptr;

  int copies() const { return remainders ? 2 : 1; }
  int64_t bytes() const { return divide_up<int64_t>(columns, format->chunk_columns) * chunk_stride(); }
  int64_t chunk_stride() const { return int64_t{rows} * copies() * format->chunk_bytes; }
  std::byte* at(int chunk, int row) const {
    return data + chunk * chunk_stride() + int64_t{row} * copies() * format->chunk_bytes;
  }

  void encode(int row, const float* values) const;
};

struct Range {
  int begin = 0, end = 0;

  int size() const { return end - begin; }
};

// A view. One expert of a stack is the same view with another `data`.
struct PackedMatrix {
  const Product* product = nullptr;
  int rows = 0;
  int columns = 0;
  int64_t panel_bytes = 0;
  std::byte* data = nullptr;

  int panels() const { return divide_up(rows, product->panel_rows()); }
  int64_t bytes() const { return panels() * panel_bytes; }

  // Sets `results`, [input_rows, panel_range * panel_rows], to the products of those rows and panels. With remainders,
  // it needs room for twice as many rows.
  void multiply(Range panel_range, const EncodedRows& input, Range input_rows, float* results) const;
};

}  // namespace ingot::cpu
