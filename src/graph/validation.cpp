#include "graph/validation.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/error.h"

namespace ingot {
namespace {

class Rules {
 public:
  Rules(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  int64_t operator()(const Embed& op) const {
    require_between("an axis", op.axis, 0, 3);
    return matrix(op.table).columns();
  }

  int64_t operator()(const Compute& op) const {
    std::vector<int64_t> widths;
    for (const Term& term : op.expression.terms) {
      if (term.op == Term::Op::kInput) widths.push_back(input(term.index));
      if (term.op == Term::Op::kVector) widths.push_back(weight(term.index).columns());
    }
    const int64_t widest = std::ranges::max(widths);
    for (const int64_t width : widths) {
      if (widest % width != 0) fail("cannot combine widths {} and {}", widest, width);
    }
    return widest;
  }

  int64_t operator()(const Norm& op) const {
    const Normalization& norm = op.normalization;
    require_divisor(norm.group, "norm's group");
    if (!(norm.epsilon >= 0)) fail("a norm's epsilon cannot be {}", norm.epsilon);
    for (const std::optional<WeightId>& vector : {norm.gain, norm.bias}) {
      if (vector && weight(*vector).columns() != input(0)) require_length(vector, norm.group);
    }
    return input(0);
  }

  int64_t operator()(const Linear& op) const {
    const Linear::Segment& segment = op.segments.front();
    const Tensor& tensor = matrix(segment.weight);
    if (tensor.columns() != input(0)) {
      fail("tensor {} has shape [{}], but its input is {} wide", tensor.name, joined(tensor.shape), input(0));
    }
    require_length(segment.bias, tensor.rows());
    return tensor.rows();
  }

  int64_t operator()(const Rope& op) const {
    const Rotation& rotation = op.rotation;
    const size_t pairs = rotation.frequencies.size();
    require_divisor(rotation.head_width, "head");
    if (pairs == 0 || 2 * pairs > rotation.head_width) {
      fail("cannot rotate {} columns of a head that is {} wide", 2 * pairs, rotation.head_width);
    }
    if (!std::ranges::all_of(rotation.frequencies, [](float frequency) { return std::isfinite(frequency); })) {
      fail("a rotation's frequencies are not all finite");
    }
    if (!rotation.stretched_frequencies.empty() && rotation.stretched_frequencies.size() != pairs) {
      fail("a rotation has {} frequencies, but {} stretched ones", pairs, rotation.stretched_frequencies.size());
    }
    if (!rotation.axes.empty() && (rotation.axes.size() != pairs || std::ranges::max(rotation.axes) > 3)) {
      fail("a rotation needs an axis from 0 to 3 for each of its {} frequencies", pairs);
    }
    return input(0);
  }

  int64_t operator()(const Attention& op) const {
    const CacheSlot& cache = graph_.caches[op.cache];
    require_shared_heads(op.heads, cache);
    require_heads(0, op.heads, cache.key_width, "queries");
    if (node_.inputs.size() > 1) {
      require_heads(1, cache.heads, cache.key_width, "keys");
      require_heads(2, cache.heads, cache.value_width, "values");
    }
    require_length(op.sink_logits, op.heads);
    return int64_t{op.heads} * cache.value_width;
  }

  int64_t operator()(const SelectRows& /*op*/) const { return input(0); }

  int64_t operator()(const Gather& op) const {
    int width = 0;
    for (size_t index = 0; index < node_.inputs.size(); ++index) width += input(index);
    for (const int32_t column : op.columns) require_between("a column", column, 0, width - 1);
    return op.columns.size();
  }

  int64_t operator()(const HeadLinear& op) const {
    const Shape& shape = stack(op.weight).shape;
    require_heads(0, shape[0], shape[2], "inputs");
    return shape[0] * shape[1];
  }

  int64_t operator()(const Route& op) const {
    require_between("the number of experts", input(0), 1, kMaxExperts);
    require_divisor(op.groups, "count of groups");
    require_between("the count of groups kept", op.groups_kept, 1, op.groups);
    if (op.groups > 1 && op.groups * 2 > input(0)) fail("a group needs at least two experts");
    require_between("the count of experts chosen", op.count, 1,
                    std::min(kMaxChosenExperts, input(0) / op.groups * op.groups_kept));
    require_length(op.selection_bias, input(0));
    require_length(op.gains, input(0));
    return 2 * op.count;
  }

  int64_t operator()(const Experts& op) const {
    const auto route = std::ranges::find(graph_.nodes | std::views::reverse, node_.inputs[1],
                                         [](const Node& node) { return node.outputs[0]; });
    if (!std::holds_alternative<Route>(route->op)) fail("experts need the result of a route");
    const int64_t experts = graph_.values[route->inputs[0]].width, hidden = stack(op.up[0].weight).shape[1];
    const auto require_shape = [&](const Linear::Segment& segment, const Shape& shape) {
      const Tensor& tensor = weight(segment.weight);
      if (tensor.shape != shape)
        fail("tensor {} has shape [{}], not [{}]", tensor.name, joined(tensor.shape), joined(shape));
      require_length(segment.bias, tensor.rows());
    };
    for (const Linear::Segment& up : op.up) require_shape(up, {experts, hidden, input(0)});
    const int64_t width = stack(op.down.weight).shape[1];
    require_shape(op.down, {experts, width, hidden});
    return width;
  }

  int64_t operator()(const ChooseAdapters& op) const { return 2 * op.count; }

  int64_t operator()(const Convolution& op) const {
    require_between("a convolution's taps", op.taps, 1, kMaxTaps);
    require_length(op.weight, int64_t{input(0)} * op.taps);
    require_length(op.bias, input(0));
    return input(0);
  }

  int64_t operator()(const DeltaRule& op) const {
    if (op.key_heads <= 0 || op.value_heads % op.key_heads != 0) {
      fail("{} value heads cannot share {} key heads", op.value_heads, op.key_heads);
    }
    require_between("a key's width", op.key_width, 1, kMaxStateWidth);
    require_between("a value's width", op.value_width, 1, kMaxStateWidth);
    const int64_t keys = int64_t{op.key_heads} * op.key_width, values = int64_t{op.value_heads} * op.value_width;
    if (input(0) != 2 * keys + values) fail("the input is {} wide, not {} + {} + {}", input(0), keys, keys, values);
    for (const int gate : {1, 2}) require_heads(gate, op.value_heads, 1, "gates");
    require_length(op.rate, op.value_heads);
    require_length(op.bias, op.value_heads);
    return values;
  }

  int64_t operator()(const SelectiveScan& op) const {
    require_between("a state's width", op.state_width, 1, kMaxStateWidth);
    const int groups = input(2) / op.state_width;
    require_divisor(input(1), "count of heads");
    require_divisor(groups, "count of groups");
    require_heads(2, groups, op.state_width, "B rows");
    require_heads(3, groups, op.state_width, "C rows");
    if (weight(op.rate).columns() != input(1)) require_length(op.rate, int64_t{input(1)} * op.state_width);
    return input(0);
  }

  int64_t operator()(const Recurrence& op) const {
    using enum Recurrence::Array::Home;
    for (const Recurrence::Array& array : op.arrays) {
      if (array.home == kInput) require_heads(array.place, 1, array.size(), "inputs");
      if (array.home == kWeight) require_length(array.place, array.size());
    }
    return op.floats_in(kOutput);
  }

  int64_t operator()(const GeneralAttention& op) const {
    const CacheSlot& cache = graph_.caches[op.cache];
    const bool tagged = node_.inputs.size() > 3;
    const int key_width = cache.key_width - (tagged ? 1 : 0);
    require_shared_heads(op.heads, cache);
    require_between("a head's width", cache.value_width, 1, kMaxGeneralHeadWidth);
    require_heads(0, op.heads, key_width, "queries");
    require_heads(1, cache.heads, key_width, "keys");
    require_heads(2, cache.heads, cache.value_width, "values");
    if (tagged) require_heads(3, 1, 2, "tags");
    for (const auto& [table, width] : {std::pair{op.bias, 1}, {op.keys, key_width}, {op.values, cache.value_width}}) {
      if (!table) continue;
      if (table->width != width && table->width != op.heads * width) fail("a table cannot be {} wide", table->width);
      require_length(table->weight, int64_t{table->rows} * table->width);
    }
    return int64_t{op.heads} * cache.value_width;
  }

 private:
  static void require_shared_heads(int heads, const CacheSlot& cache) {
    if (heads <= 0 || heads % cache.heads != 0) fail("{} query heads cannot share {} key heads", heads, cache.heads);
  }

  int input(int index) const { return graph_.values[node_.inputs[index]].width; }
  const Tensor& weight(WeightId id) const { return graph_.weights[id]; }

  const Tensor& matrix(WeightId id) const {
    const Tensor& tensor = weight(id);
    if (tensor.shape.size() != 2) fail("tensor {} has shape [{}]: not a matrix", tensor.name, joined(tensor.shape));
    return tensor;
  }

  const Tensor& stack(WeightId id) const {
    const Tensor& tensor = weight(id);
    if (tensor.shape.size() != 3)
      fail("tensor {} has shape [{}]: not a stack of matrices", tensor.name, joined(tensor.shape));
    return tensor;
  }

  void require_length(const std::optional<WeightId>& vector, int64_t length) const {
    if (vector && weight(*vector).columns() != length) {
      fail("tensor {} has {} values, but {} are needed", weight(*vector).name, weight(*vector).columns(), length);
    }
  }

  void require_divisor(int part, std::string_view what) const {
    if (part <= 0 || input(0) % part != 0) fail("a {} of {} does not divide a width of {}", what, part, input(0));
  }

  void require_heads(int index, int64_t heads, int64_t width, std::string_view what) const {
    if (input(index) != heads * width) fail("the {} are {} wide, not {} heads of {}", what, input(index), heads, width);
  }

  const Graph& graph_;
  const Node& node_;
};

}  // namespace

int checked_width(const Graph& graph, const Node& node) {
  const int64_t width = std::visit(Rules(graph, node), node.op);
  if (width <= 0 || width > kMaxWidth) fail("a value must be from 1 to {} wide, not {}", kMaxWidth, width);
  return static_cast<int>(width);
}

}  // namespace ingot
