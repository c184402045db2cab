#include "graph/validation.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace ingot {
namespace {

class Rules {
 public:
  Rules(const Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  int64_t operator()(const Embed& op) const { return matrix(op.table).columns(); }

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
    if (!rotation.axes.empty() && (rotation.axes.size() != pairs || std::ranges::max(rotation.axes) > 3)) {
      fail("a rotation needs an axis from 0 to 3 for each of its {} frequencies", pairs);
    }
    return input(0);
  }

  int64_t operator()(const Attention& op) const {
    const CacheSlot& cache = graph_.caches[op.cache];
    if (op.heads <= 0 || op.heads % cache.heads != 0) {
      fail("{} query heads cannot share {} key heads", op.heads, cache.heads);
    }
    require_heads(0, op.heads, cache.key_width, "queries");
    if (node_.inputs.size() > 1) {
      require_heads(1, cache.heads, cache.key_width, "keys");
      require_heads(2, cache.heads, cache.value_width, "values");
    }
    require_length(op.sink_logits, op.heads);
    return int64_t{op.heads} * cache.value_width;
  }

  int64_t operator()(const SelectRows& /*op*/) const { return input(0); }

 private:
  int input(int index) const { return graph_.values[node_.inputs[index]].width; }
  const Tensor& weight(WeightId id) const { return graph_.weights[id]; }

  const Tensor& matrix(WeightId id) const {
    const Tensor& tensor = weight(id);
    if (tensor.shape.size() != 2) fail("tensor {} has shape [{}]: not a matrix", tensor.name, joined(tensor.shape));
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
