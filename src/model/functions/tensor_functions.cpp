#include <algorithm>
#include <numeric>
#include <utility>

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

// A vector's rows are its items, and a stack's are those of each of its matrices.
int64_t row_count(const Tensor& tensor) { return tensor.shape.size() < 2 ? tensor.columns() : tensor.shape.end()[-2]; }

// `view` says how it came from another tensor, if an adapter can follow that.
Weights renamed(Interpreter& interpreter, Weights weights, std::optional<Sources::View> view = {}) {
  weights.weight.name = interpreter.derived_name(weights.weight.name);
  if (view) interpreter.views[weights.weight.name] = std::move(*view);
  if (weights.bias) weights.bias->name = interpreter.derived_name(weights.bias->name);
  return weights;
}

Weights take_rows(Interpreter& interpreter, Weights weights, const std::vector<int64_t>& rows) {
  Tensor& weight = weights.weight;
  const bool is_vector = weight.shape.size() < 2;
  const int64_t count = row_count(weight), all_rows = is_vector ? count : weight.rows();
  interpreter.charge(all_rows / count * rows.size() / 16);
  std::vector<int64_t> taken;
  for (int64_t first = 0; first < all_rows; first += count) {
    for (const int64_t row : rows) taken.push_back(first + row);
  }
  const auto take_items = [&](const Tensor& vector) {
    if (vector.rows() * vector.columns() != all_rows) fail("tensor {} needs {} values", vector.name, all_rows);
    return reshaped(select_rows(reshaped(vector, {all_rows, 1}), taken), {static_cast<int64_t>(taken.size())});
  };
  if (weights.bias) weights.bias = take_items(*weights.bias);
  Shape shape = weight.shape;
  if (!is_vector) shape.end()[-2] = rows.size();
  weight = is_vector ? take_items(weight) : reshaped(select_rows(weight, taken), shape);
  return renamed(interpreter, weights, Sources::View{weight.name, taken});
}

// A tensor's rows, or an activation's columns, are `repeat` equal blocks, each cut into parts of these sizes.
Object split(Interpreter& interpreter, Arguments& arguments) {
  const Object whole = arguments.take("whole");
  const auto* activation = whole.get<Activation>();
  const Weights weights = activation != nullptr ? Weights{} : whole.weights();
  const int64_t count = activation != nullptr ? activation->width : row_count(weights.weight);
  const Object size_list = arguments.take("sizes");
  std::vector<int64_t> sizes;
  for (const Object& size : size_list.as<List>()) sizes.push_back(size.integer());
  const int repeat = arguments.take("repeat", 1).integer();
  const int64_t block = std::reduce(sizes.begin(), sizes.end());
  if (repeat <= 0 || count % repeat != 0 || block != count / repeat || std::ranges::min(sizes) <= 0) {
    fail("{} cannot be cut into {} times [{}]",
         activation ? formatted("a width of {}", count)
                    : formatted("tensor {}, of {} rows,", weights.weight.name, count),
         repeat, joined(sizes));
  }
  interpreter.charge(count / 16);
  List parts;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    std::vector<int64_t> rows(size * repeat);
    for (int64_t i = 0; i < rows.size(); ++i) rows[i] = i / size * block + first + i % size;
    parts.push_back(activation ? Object(interpreter.add_node(Gather{{rows.begin(), rows.end()}}, {*activation}, size))
                               : Object(take_rows(interpreter, weights, rows)));
    first += size;
  }
  return parts;
}

Object stack(Interpreter& interpreter, Arguments& arguments) {
  const Object list = arguments.take("list");
  std::vector<Tensor> matrices, biases;
  for (const Object& item : list.as<List>()) {
    Weights weights = item.weights();
    interpreter.charge(100);
    matrices.push_back(std::move(weights.weight));
    if (weights.bias) biases.push_back(std::move(*weights.bias));
  }
  if (matrices.empty()) fail("there is nothing to stack");
  Weights result{stacked(matrices[0].name, matrices)};
  if (!biases.empty()) result.bias = stacked(biases[0].name, biases);
  return renamed(interpreter, std::move(result));
}

// Defines a function that replaces a weight, and leaves its bias.
void define_view(Interpreter& interpreter, const std::string& name,
                 const std::function<Tensor(const Tensor&, Arguments&)>& view) {
  interpreter.define_function(name, [&interpreter, name, view](Arguments& arguments) {
    Weights weights = arguments.take("weights").weights();
    const Tensor parent = std::exchange(weights.weight, view(weights.weight, arguments));
    const bool is_same = (name == "exact" || name == "reshape") && parent.shape == weights.weight.shape;
    return renamed(interpreter, weights, is_same ? std::optional(Sources::View{parent.name}) : std::nullopt);
  });
}

// Decoded only as rows are read.
Tensor widened(const Tensor& tensor) {
  if (tensor.type == &kF32) return tensor;
  const auto read_rows = [tensor](int64_t first_row, std::span<std::byte> out) {
    std::vector<float> values(out.size() / sizeof(float));
    tensor.read_floats(first_row, values);
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
  };
  return {tensor.name, &kF32, std::string(kF32.name), tensor.shape, read_rows};
}

// One size may be -1, for whatever the others leave.
Shape shape_for(const Tensor& tensor, const List& sizes) {
  Shape shape;
  int64_t left = tensor.rows() * tensor.columns();
  for (const Object& size : sizes) {
    shape.push_back(size.integer());
    if (shape.back() == -1 && std::ranges::count(shape, -1) == 1) continue;
    if (shape.back() <= 0 || left % shape.back() != 0) {
      fail("tensor {} has shape [{}], and cannot take the shape {}", tensor.name, joined(tensor.shape),
           Object(sizes).text());
    }
    left /= shape.back();
  }
  std::ranges::replace(shape, -1, left);
  return shape;
}

void define_views(Interpreter& interpreter) {
  define_view(interpreter, "transpose", [](const Tensor& tensor, Arguments&) {
    return transposed(tensor.type->codec ? widened(tensor) : tensor);
  });
  define_view(interpreter, "exact", [](const Tensor& tensor, Arguments&) { return widened(tensor); });
  define_view(interpreter, "reshape", [](const Tensor& tensor, Arguments& arguments) {
    const Object sizes = arguments.take("shape");
    return reshaped(tensor, shape_for(tensor, sizes.as<List>()));
  });
  interpreter.define_function("with_bias", [](Arguments& arguments) {
    return Weights{arguments.take("weight").weights().weight, arguments.take("bias").weights().weight};
  });
  interpreter.define_function("shape", [](Arguments& arguments) {
    const Shape shape = arguments.take("weights").weights().weight.shape;
    return List(shape.begin(), shape.end());
  });
}

Object values(Interpreter& interpreter, Arguments& arguments) {
  const Tensor tensor = arguments.take("tensor").weights().weight;
  interpreter.charge(tensor.rows() * tensor.columns());
  List numbers;
  for (const double value : tensor.floats()) numbers.emplace_back(value);
  return numbers;
}

Object vector(Interpreter& interpreter, Arguments& arguments) {
  const std::vector<float> values = arguments.take("numbers").floats();
  interpreter.charge(values.size());
  return Weights{tensor_from_floats(interpreter.derived_name("vector"), {std::ssize(values)}, values)};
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
    const Object part = arguments.take("part"), replacement = arguments.take("replacement");
    interpreter.charge(10'000 * replacement.size());
    binding.rename(part.as<std::string>(), replacement.as<std::string>());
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
  define_views(interpreter);
  interpreter.define_function("stack", std::bind_front(stack, std::ref(interpreter)));
  interpreter.define_function("split", std::bind_front(split, std::ref(interpreter)));
  interpreter.define_function("take_rows", [&](Arguments& arguments) {
    const Weights weights = arguments.take("weights").weights();
    return take_rows(interpreter, weights, row_numbers(arguments.take("rows"), row_count(weights.weight)));
  });
  interpreter.define_function("values", std::bind_front(values, std::ref(interpreter)));
  interpreter.define_function("vector", std::bind_front(vector, std::ref(interpreter)));
}

}  // namespace ingot::language
