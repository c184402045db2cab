#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "model/functions/functions.h"

namespace ingot::language {
namespace {

std::vector<int64_t> row_numbers(const Object& list, int64_t count) {
  std::vector<int64_t> rows;
  for (const Object& item : list.as<List>()) {
    rows.push_back(item.integer());
    if (rows.back() < 0 || rows.back() >= count) fail("there is no row {} among {}", rows.back(), count);
  }
  return rows;
}

int64_t row_count(const Tensor& tensor) { return tensor.shape.empty() ? 1 : tensor.shape[0]; }

// Rows of a matrix and its bias, or items of a vector.
Weights take_rows(Interpreter& interpreter, const Weights& weights, const std::vector<int64_t>& rows) {
  const int64_t count = row_count(weights.weight);
  interpreter.charge(rows.size() / 16);
  const auto take = [&](const Tensor& tensor) {
    if (row_count(tensor) != count) fail("tensor {} needs {} rows, as {} has", tensor.name, count, weights.weight.name);
    Shape shape = tensor.shape.empty() ? Shape{1} : tensor.shape;
    shape[0] = rows.size();
    Tensor taken =
        reshaped(select_rows(reshaped(tensor, {count, tensor.rows() * tensor.columns() / count}), rows), shape);
    taken.name = interpreter.derived_name(tensor.name);
    return taken;
  };
  if (rows.empty()) fail("a part of tensor {} would be empty", weights.weight.name);
  return {take(weights.weight), weights.bias ? std::optional(take(*weights.bias)) : std::nullopt};
}

// The rows are `repeat` equal blocks, each cut into parts of these sizes.
Object split(Interpreter& interpreter, Arguments& arguments) {
  const Weights weights = arguments.take("weights").weights();
  const int64_t count = row_count(weights.weight);
  const std::vector<int64_t> sizes = row_numbers(arguments.take("sizes"), count + 1);
  const int repeat = arguments.take("repeat", 1).integer();
  const int64_t block = std::reduce(sizes.begin(), sizes.end());
  if (block * repeat != count) {
    fail("tensor {} has {} rows, not {} times [{}]", weights.weight.name, count, repeat, joined(sizes));
  }
  List parts;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    std::vector<int64_t> rows(size * repeat);
    for (int64_t i = 0; i < rows.size(); ++i) rows[i] = i / size * block + first + i % size;
    parts.emplace_back(take_rows(interpreter, weights, rows));
    first += size;
  }
  return parts;
}

Object values(Interpreter& interpreter, Arguments& arguments) {
  const Tensor tensor = arguments.take("tensor").weights().weight;
  interpreter.charge(tensor.rows() * tensor.columns());
  List numbers;
  for (const double value : tensor.floats()) numbers.emplace_back(value);
  return numbers;
}

GgufLayout take_layout(Arguments& arguments) {
  GgufLayout layout;
  const Object rows = arguments.take("rows", List{});
  layout.rows = row_numbers(rows, rows.as<List>().size());
  if (std::set(layout.rows.begin(), layout.rows.end()).size() != layout.rows.size()) fail("an order names a row twice");
  const std::string values = arguments.take("values", std::string("same")).as<std::string>();
  if (values == "plus_one") {
    layout.values = GgufLayout::Values::kPlusOne;
  } else if (values == "negative_exp") {
    layout.values = GgufLayout::Values::kNegativeExp;
  } else if (values != "same") {
    fail("values must be same, plus_one or negative_exp, not '{}'", values);
  }
  return layout;
}

void define_declarations(Interpreter& interpreter, Binding& binding) {
  interpreter.define_function("rename", [&](Arguments& arguments) {
    const Object prefix = arguments.take("prefix"), replacement = arguments.take("replacement");
    interpreter.charge(10'000 * replacement.size());
    binding.rename(prefix.as<std::string>(), replacement.as<std::string>());
    return Object();
  });
  interpreter.define_function("ignore", [&](Arguments& arguments) {
    for (const Object& pattern : arguments.take_rest()) {
      interpreter.charge(1000 * pattern.size());
      binding.ignore(pattern.as<std::string>());
    }
    return Object();
  });
  interpreter.define_function("stored_transposed", [&](Arguments& arguments) {
    for (const Object& name : arguments.take_rest()) binding.transpose(name.as<std::string>());
    return Object();
  });
  interpreter.define_function("gguf_names", [&](Arguments& arguments) {
    const Object names = arguments.take("names");
    interpreter.charge(names.size());
    for (const auto& [name, other] : names.as<Dictionary>().entries)
      binding.name_in_gguf(name, other.as<std::string>());
    return Object();
  });
  interpreter.define_function("gguf_layout", [&](Arguments& arguments) {
    const Object name = arguments.take("name");
    GgufLayout layout = take_layout(arguments);
    interpreter.charge(layout.rows.size());
    binding.lay_out_in_gguf(name.text(), std::move(layout));
    return Object();
  });
}

}  // namespace

void define_tensor_functions(Interpreter& interpreter, Binding& binding) {
  interpreter.define("weights", Module{&binding, ""});
  define_declarations(interpreter, binding);
  interpreter.define_function("split", std::bind_front(split, std::ref(interpreter)));
  interpreter.define_function("values", std::bind_front(values, std::ref(interpreter)));
}

}  // namespace ingot::language
