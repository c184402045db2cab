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
  int chunks() const { return divide_up(columns, format->chunk_columns); }
  int64_t bytes() const { return chunks() * chunk_stride(); }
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

// A view of a stack of matrices, each in whole panels.
struct PackedMatrix {
  const Product* product = nullptr;
  int matrices = 1;
  int rows = 0;
  int columns = 0;
  int64_t panel_bytes = 0;
  std::byte* data = nullptr;

  int panels() const { return divide_up(rows, product->panel_rows()); }
  int64_t bytes() const { return panel_bytes * panels() * matrices; }
  std::byte* panel(int matrix, int index) const { return data + (int64_t{matrix} * panels() + index) * panel_bytes; }

  // Sets `results`, [input_rows, panel_range * panel_rows], to the products of those rows and panels. With remainders,
  // it needs room for twice as many rows. At its end it prefetches from `upcoming`.
  void multiply(int matrix, Range panel_range, const EncodedRows& input, Range input_rows, float* results,
                const std::byte* upcoming) const;
};

}  // namespace ingot::cpu
