#include "checkpoint/tensor.h"

#include <algorithm>
#include <cassert>
#include <memory>
#include <numeric>

#include "base/error.h"

namespace ingot {
namespace {

int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

}  // namespace

const StorageType& Tensor::storage() const {
  if (type != nullptr) return *type;
  std::vector<std::string_view> names;
  for (const StorageType* supported : storage_types()) names.push_back(supported->name);
  fail("tensor {} has type {}, which is not supported (these are: {})", name, type_name, joined(names));
}

int64_t Tensor::rows() const { return shape.empty() ? 1 : product(std::span(shape).first(shape.size() - 1)); }

void Tensor::read_floats(int64_t first_row, std::span<float> out) const {
  if (out.empty()) return;
  if (type == &kF32) return read_rows(first_row, std::as_writable_bytes(out));
  constexpr int64_t kValuesAtOnce = 1 << 18;
  const int64_t count = out.size() / columns();
  const int64_t step = std::max<int64_t>(1, kValuesAtOnce / columns());
  std::vector<std::byte> stored;
  for (int64_t row = 0; row < count; row += step) {
    const int64_t taken = std::min(step, count - row);
    stored.resize(taken * row_bytes());
    read_rows(first_row + row, stored);
    decode(*type, stored, out.subspan(row * columns(), taken * columns()));
  }
}

std::vector<float> Tensor::floats() const {
  std::vector<float> values(product(shape));
  read_floats(0, values);
  return values;
}

Tensor tensor_from_bytes(std::string name, const StorageType& type, Shape shape, std::vector<std::byte> bytes) {
  Tensor tensor{.name = std::move(name), .type = &type, .type_name = std::string(type.name), .shape = std::move(shape)};
  assert(tensor.bytes() == bytes.size());
  tensor.read_rows = [stored = std::make_shared<std::vector<std::byte>>(std::move(bytes)),
                      row_bytes = tensor.row_bytes()](int64_t first_row, std::span<std::byte> out) {
    assert(first_row * row_bytes + out.size() <= stored->size());
    std::copy_n(stored->begin() + first_row * row_bytes, out.size(), out.begin());
  };
  return tensor;
}

Tensor tensor_from_floats(std::string name, Shape shape, std::span<const float> values) {
  const auto bytes = std::as_bytes(values);
  return tensor_from_bytes(std::move(name), kF32, std::move(shape), {bytes.begin(), bytes.end()});
}

Tensor select_rows(const Tensor& tensor, std::vector<int64_t> rows) {
  const int64_t available = tensor.rows();
  for (const int64_t row : rows) {
    if (row < 0 || row >= available) fail("tensor {} has {} rows, so no row {}", tensor.name, available, row);
  }
  Tensor view = tensor;
  view.shape = {std::ssize(rows), tensor.columns()};
  view.read_rows = [read = tensor.read_rows, chosen = std::make_shared<std::vector<int64_t>>(std::move(rows)),
                    row_bytes = tensor.row_bytes()](int64_t row, std::span<std::byte> out) {
    while (!out.empty()) {
      const int64_t first = (*chosen)[row];
      int64_t run = 1;
      while (run * row_bytes < out.size() && (*chosen)[row + run] == first + run) ++run;
      read(first, out.first(run * row_bytes));
      out = out.subspan(run * row_bytes);
      row += run;
    }
  };
  return view;
}

Tensor reshaped(const Tensor& tensor, Shape shape) {
  Tensor view = tensor;
  view.shape = std::move(shape);
  const bool same_rows = view.columns() == tensor.columns();
  if (product(view.shape) != product(tensor.shape) || (!same_rows && tensor.storage().block_values > 1)) {
    fail("tensor {} ({}, shape [{}]) cannot take the shape [{}]", tensor.name, tensor.type_name, joined(tensor.shape),
         joined(view.shape));
  }
  if (same_rows) return view;
  view.read_rows = [read = tensor.read_rows, old_bytes = tensor.row_bytes(), new_bytes = view.row_bytes()](
                       int64_t first_row, std::span<std::byte> out) {
    if (out.empty()) return;
    const int64_t old_row = first_row * new_bytes / old_bytes;
    const int64_t skipped = first_row * new_bytes % old_bytes;
    if (skipped == 0 && out.size() % old_bytes == 0) return read(old_row, out);
    std::vector<std::byte> whole_rows((skipped + out.size() + old_bytes - 1) / old_bytes * old_bytes);
    read(old_row, whole_rows);
    std::copy_n(whole_rows.begin() + skipped, out.size(), out.begin());
  };
  return view;
}

Tensor stacked(std::string name, std::vector<Tensor> tensors) {
  if (tensors.empty()) fail("tensor {} is a stack of no tensors", name);
  Tensor stack = tensors.front();
  for (const Tensor& tensor : tensors) {
    if (tensor.type == stack.type && tensor.shape == stack.shape) continue;
    fail("tensor {} ({}, shape [{}]) differs from {} ({}, shape [{}])", tensor.name, tensor.type_name,
         joined(tensor.shape), stack.name, stack.type_name, joined(stack.shape));
  }
  if (stack.shape.empty()) stack.shape = {1};
  stack.name = std::move(name);
  stack.shape.insert(stack.shape.begin(), std::ssize(tensors));
  stack.read_rows = [parts = std::make_shared<std::vector<Tensor>>(std::move(tensors))](int64_t row,
                                                                                        std::span<std::byte> out) {
    const int64_t rows = parts->front().rows();
    const int64_t row_bytes = parts->front().row_bytes();
    while (!out.empty()) {
      const int64_t count = std::min<int64_t>(rows - row % rows, out.size() / row_bytes);
      (*parts)[row / rows].read_rows(row % rows, out.first(count * row_bytes));
      out = out.subspan(count * row_bytes);
      row += count;
    }
  };
  return stack;
}

}  // namespace ingot
