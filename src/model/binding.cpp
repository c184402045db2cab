#include "model/binding.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fnmatch.h>

#include "base/error.h"
#include "checkpoint/checkpoint.h"

namespace ingot {
namespace {

// "model.layers.3.mlp.up_proj.weight" is the pattern "model.layers.*.mlp.up_proj.weight" with the number "3".
struct NumberedName {
  explicit NumberedName(const std::string& name) {
    for (const auto piece : std::views::split(name, '.')) {
      const std::string part(piece.begin(), piece.end());
      const bool is_number = !part.empty() && part.find_first_not_of("0123456789") == std::string::npos;
      if (is_number) numbers.push_back(part);
      pattern += formatted("{}{}", pattern.empty() ? "" : ".", is_number ? "*" : part);
    }
  }

  std::string fill(std::string other) const {
    for (const std::string& number : numbers) {
      if (const size_t star = other.find('*'); star != std::string::npos) other.replace(star, 1, number);
    }
    return other;
  }

  std::string pattern;
  std::vector<std::string> numbers;
};

// The entry for a tensor or for its module, by name or by pattern, and the rest of the name after it.
template <typename Entry>
std::pair<const Entry*, std::string> find_entry(const std::map<std::string, Entry>& entries, const std::string& name) {
  for (const std::string& key : {name, NumberedName(name).pattern}) {
    for (const size_t length : {key.size(), std::min(key.size(), key.rfind('.'))}) {
      const auto found = entries.find(key.substr(0, length));
      if (found != entries.end()) return {&found->second, key.substr(length)};
    }
  }
  return {};
}

// Of the first dimension: row i of the result is row order[i].
Tensor with_rows(const Tensor& tensor, const std::vector<int64_t>& order) {
  if (tensor.shape.empty() || tensor.shape[0] != order.size()) {
    fail("tensor {} has shape [{}], but {} rows are needed", tensor.name, joined(tensor.shape), order.size());
  }
  const Tensor matrix = reshaped(tensor, {tensor.shape[0], tensor.rows() * tensor.columns() / tensor.shape[0]});
  return reshaped(select_rows(matrix, order), tensor.shape);
}

Tensor restore(Tensor tensor, const GgufLayout& layout) {
  const std::string name = tensor.name;
  if (layout.values != GgufLayout::Values::kSame) {
    std::vector<float> values = tensor.floats();
    for (float& value : values) value = layout.values == GgufLayout::Values::kPlusOne ? value - 1 : std::log(-value);
    tensor = tensor_from_floats(name, tensor.shape, values);
  }
  std::vector<int64_t> inverse(layout.rows.size());
  for (size_t row = 0; row < inverse.size(); ++row) inverse[layout.rows[row]] = row;
  if (!inverse.empty()) tensor = with_rows(tensor, inverse);
  tensor.name = name;
  return tensor;
}

}  // namespace

Binding::Binding(const Checkpoint& checkpoint) : is_gguf_(checkpoint.format == Checkpoint::Format::kGguf) {
  for (const auto& [name, tensor] : checkpoint.tensors) tensors_[name] = &tensor;
}

void Binding::rename(const std::string& part, const std::string& replacement) {
  sources_.renames.emplace_back(part, replacement);
  if (is_gguf_) return;
  std::map<std::string, const Tensor*> renamed;
  for (const auto& [name, tensor] : tensors_) {
    const std::string new_name = renamed_part(name, part, replacement);
    if (!renamed.emplace(new_name, tensor).second) {
      fail("tensors {} and {} mean the same", tensor->name, renamed[new_name]->name);
    }
  }
  tensors_ = std::move(renamed);
}

std::string Binding::gguf_name(const std::string& name) const {
  const auto [found, suffix] = find_entry(gguf_names_, name);
  return found == nullptr ? name : NumberedName(name).fill(*found + suffix);
}

Tensor Binding::bind(const std::string& name) {
  const std::string stored = stored_name(name);
  const auto found = tensors_.find(stored);
  if (found == tensors_.end()) fail("tensor {} is missing", stored);
  bound_.insert(stored);
  Tensor tensor = *found->second;
  if (tensor.type == nullptr) fail("tensor {} has type {}, which Ingot does not support", stored, tensor.type_name);
  if (tensor.rows() == 0 || tensor.columns() == 0) fail("tensor {} is empty", stored);

  const GgufLayout* layout = find_entry(layouts_, name).first;
  if (is_gguf_ && layout != nullptr) tensor = restore(std::move(tensor), *layout);
  if (!is_gguf_ && tensor.shape.size() > 1 && find_entry(transposed_, name).first) tensor = transposed(tensor);
  sources_.bound[tensor.name] = {name, gguf_name(name), tensor.shape, layout ? layout->rows : std::vector<int64_t>{}};
  return tensor;
}

Tensor Binding::laid_out_for_gguf(const std::string& name, Tensor tensor, std::vector<std::string>& transforms) const {
  if (tensor.shape.size() > 1 && find_entry(transposed_, name).first) transforms.emplace_back("transposed");
  const GgufLayout* layout = find_entry(layouts_, name).first;
  if (layout == nullptr) return tensor;
  if (layout->values != GgufLayout::Values::kSame) {
    const bool adds_one = layout->values == GgufLayout::Values::kPlusOne;
    std::vector<float> values = tensor.floats();
    for (float& value : values) value = adds_one ? value + 1 : -std::exp(value);
    tensor = tensor_from_floats(tensor.name, tensor.shape, values);
    transforms.emplace_back(adds_one ? "plus one" : "negative exponential");
  }
  if (std::ranges::is_sorted(layout->rows)) return tensor;
  transforms.emplace_back("rows reordered");
  return with_rows(tensor, layout->rows);
}

void Binding::audit() const {
  std::vector<std::string> unused;
  for (const auto& [name, tensor] : tensors_) {
    const auto matches = [&](const std::string& pattern) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; };
    if (!bound_.contains(name) && std::ranges::none_of(ignored_, matches)) unused.push_back(tensor->name);
  }
  if (unused.empty()) return;
  constexpr size_t kShown = 3;
  const std::string more = unused.size() > kShown ? formatted(" and {} more", unused.size() - kShown) : "";
  unused.resize(std::min(unused.size(), kShown));
  fail("the model has no place for tensor {}{}, so running it could give wrong results", joined(unused), more);
}

}  // namespace ingot
