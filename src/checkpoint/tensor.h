// A tensor that stays where it is stored until its rows are asked for, and views that rearrange one without reading it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "quant/storage_type.h"

namespace ingot {

using Shape = std::vector<int64_t>;  // outermost first

struct Tensor {
  std::string name;
  // Null for a type that Ingot cannot compute with, such as a boolean mask. That is an error only if a model uses it.
  const StorageType* type = nullptr;
  std::string type_name;  // as the file spells it
  Shape shape;
  // Fills `out` with the stored bytes of whole rows, from `first_row` on. Safe on many threads. Keeps its file open.
  std::function<void(int64_t first_row, std::span<std::byte> out)> read_rows;

  // `*type`, or an error that names the tensor and its type.
  const StorageType& storage() const;

  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const;  // the product of the other dimensions
  int64_t row_bytes() const { return storage().bytes(columns()); }
  int64_t bytes() const { return rows() * row_bytes(); }

  // The values of whole rows, from `first_row` on.
  void read_floats(int64_t first_row, std::span<float> out) const;
  std::vector<float> floats() const;
};

Tensor tensor_from_bytes(std::string name, const StorageType& type, Shape shape, std::vector<std::byte> bytes);
Tensor tensor_from_floats(std::string name, Shape shape, std::span<const float> values);

// The matrix whose row i is `tensor`'s row rows[i].
Tensor select_rows(const Tensor& tensor, std::vector<int64_t> rows);

// Swaps the last two dimensions. Float types only.
Tensor transposed(const Tensor& tensor);

// The same values in another shape. A quantised tensor must keep its last dimension.
Tensor reshaped(const Tensor& tensor, Shape shape);

// Tensors of one type and shape, as one with a new first dimension.
Tensor stacked(std::string name, std::vector<Tensor> tensors);

}  // namespace ingot
