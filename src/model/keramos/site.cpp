// What lowering a node works with: its tensors, and short ways to add ops.
#include <algorithm>
#include <numeric>

#include "checkpoint/checkpoint.h"
#include "model/keramos/formula_parser.h"
#include "model/keramos/lowering.h"

namespace ingot::keramos {
namespace {

using enum Term::Op;

constexpr size_t kMaxNodes = 100'000;
constexpr size_t kMaxJoined = 16;  // by one Gather, whose kernels take only so many inputs

// keramos defines max and min by a comparison, which gives the second operand if either is NaN.
int add_terms(const Formula& formula, Expression& expression, const std::function<Term(int source)>& leaf) {
  if (formula.kind == Formula::Kind::kConstant) return expression.add({.constant = formula.constant});
  if (formula.kind == Formula::Kind::kRead) return expression.add(leaf(formula.source));
  std::array<int, 3> terms = {-1, -1, -1};
  for (size_t i = 0; i < formula.operands.size(); ++i) terms[i] = add_terms(formula.operands[i], expression, leaf);
  const auto [a, b, c] = terms;
  if (formula.op == kMax) return expression.add({kWhere, expression.add({kSubtract, a, b}), a, b});
  if (formula.op == kMin) return expression.add({kWhere, expression.add({kSubtract, b, a}), a, b});
  return expression.add({formula.op, a, b, c});
}

}  // namespace

std::string literal(float value) { return formatted("({})", value); }

Site::Site(Model& whole, const Json& json, std::optional<int> application)
    : Entry(json, application.value_or(0)), model(whole), graph(whole.graph), layer_(application) {
  if (application && !has("tensor_index")) {
    layer_ = Entry(model.document["block"], *application).integer("weight_index", *application);
  }
}

std::string Site::tensor_name(const Json& name) const {
  std::string text = name.get<std::string>();
  const size_t at = text.find("{i}");
  if (at == std::string::npos) return text;
  if (!layer_ || text.rfind("{i}") != at) refuse("17a", "{} may hold {{i}} only once, and in the block", shown(name));
  return text.replace(at, 3, std::to_string(*layer_));
}

bool Site::has_tensor(const Json& name) const { return model.checkpoint.tensors.contains(tensor_name(name)); }

Tensor Site::tensor(const Json& name) const {
  if (!has_tensor(name)) refuse(25, "tensor {} is missing", tensor_name(name));
  const Tensor& found = model.checkpoint.tensors.at(tensor_name(name));
  if (found.bytes() == 0) fail("tensor {} is empty", found.name);
  return found;
}

Tensor Site::tensor(const Json& name, const Shape& shape, int rule) const {
  Tensor found = tensor(name);
  if (found.shape != shape)
    refuse(rule, "tensor {} has shape [{}], not [{}]", found.name, joined(found.shape), joined(shape));
  return found;
}

std::optional<WeightId> Site::vector(std::string_view key, int64_t length, int rule) const {
  if (!has(key)) return std::nullopt;
  const Tensor found = tensor((*this)[key]);
  const int64_t count = found.rows() * found.columns();
  if (count != length) refuse(rule, "tensor {} has {} values, but {} are needed", found.name, count, length);
  return graph.vector(found);
}

WeightId Site::exact_matrix(const Tensor& tensor, Shape shape) const {
  return graph.matrix(
      reshaped(tensor_from_floats(tensor.name + " as f32", tensor.shape, tensor.floats()), std::move(shape)));
}

Tensor Site::derived(Shape shape, std::span<const float> values) const {
  return tensor_from_floats(formatted("derived {}", graph.graph().weights.size()), std::move(shape), values);
}

void Site::require_width(int input, int64_t width, int rule) const {
  if (this->width(input) != width) refuse(rule, "its input {} is {} wide, not {}", input, this->width(input), width);
}

ValueId Site::add(Op op, std::vector<ValueId> values) const {
  if (graph.graph().nodes.size() >= kMaxNodes) fail("the model has more than {} ops", kMaxNodes);
  return graph.add(std::move(op), std::move(values));
}

ValueId Site::compute(std::string_view text, const std::vector<ValueId>& values,
                      const std::vector<WeightId>& vectors) const {
  Formula formula = parse_expression(text, values.size() + vectors.size(), graph.width(values[0]));
  if (formula.kind == Formula::Kind::kRead) return values[formula.source];
  if (formula.kind == Formula::Kind::kConstant) {  // which needs an operand to give it a width
    formula = {
        Formula::Kind::kArithmetic, kWhere, 0, -1, {}, {{.kind = Formula::Kind::kRead, .source = 0}, formula, formula}};
  }
  Expression expression;
  std::vector<ValueId> used;
  add_terms(formula, expression, [&](int source) -> Term {
    if (source >= values.size()) return {.op = kVector, .index = vectors[source - values.size()]};
    const int index = std::ranges::find(used, values[source]) - used.begin();
    if (index == used.size()) used.push_back(values[source]);
    return {.op = kInput, .index = index};
  });
  return add(Compute{std::move(expression)}, std::move(used));
}

ValueId Site::concatenate(std::vector<ValueId> values, int heads) const {
  while (values.size() > kMaxJoined) {
    const ValueId last = concatenate({values.end() - kMaxJoined, values.end()}, heads);
    values.resize(values.size() - kMaxJoined + 1);
    values.back() = last;
  }
  Gather op;
  for (int head = 0; head < heads; ++head) {
    for (int first = 0; const ValueId value : values) {
      const int head_width = graph.width(value) / heads;
      for (int i = 0; i < head_width; ++i) op.columns.push_back(first + head * head_width + i);
      first += graph.width(value);
    }
  }
  return add(std::move(op), std::move(values));
}

}  // namespace ingot::keramos
