// Turns a checked keramos document into graph ops, a node at a time.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "model/blueprint.h"
#include "model/keramos/document.h"

namespace ingot::keramos {

Blueprint lower(const Json& document, const Checkpoint& checkpoint);

// What lasts from node to node.
struct Model {
  const Json& document;
  const Checkpoint& checkpoint;
  GraphBuilder graph;
  Blueprint blueprint;
  std::optional<ValueId> turn_tags;  // see GeneralAttention
  std::optional<ValueId> active;     // within a step of depth_route: 1 for the rows that take it, and otherwise 0
  std::map<std::pair<ValueId, float>, ValueId> normalized;  // depth_attend's sources, by epsilon
};

// One application of one node.
class Site : public Entry {
 public:
  // Outside the block, `application` is nothing.
  Site(Model& whole, const Json& json, std::optional<int> application);

  Model& model;
  GraphBuilder& graph;
  std::vector<ValueId> inputs;  // without `tokens` and `pos`, and with the items of each list

  bool has_tensor(const Json& name) const;
  // Named as the document does, with "{i}".
  Tensor tensor(const Json& name) const;
  Tensor tensor(const Json& name, const Shape& shape, int rule) const;
  // The tensor that an attribute names, if the node has that attribute.
  std::optional<WeightId> vector(std::string_view key, int64_t length, int rule) const;
  // The same tensor as F32, under another name: for routers, whose small errors would choose otherwise.
  WeightId exact_matrix(const Tensor& tensor, Shape shape) const;
  // A tensor that is worked out at load.
  Tensor derived(Shape shape, std::span<const float> values) const;

  int width(int input) const { return graph.width(inputs[input]); }
  void require_width(int input, int64_t width, int rule = 37) const;

  ValueId add(Op op, std::vector<ValueId> values) const;
  // In the grammar of `expr`, over x, a, b and so on: the values, and after them the vectors.
  ValueId compute(std::string_view text, const std::vector<ValueId>& values,
                  const std::vector<WeightId>& vectors = {}) const;
  ValueId column(ValueId value, int index) const { return add(Gather{{index}}, {value}); }
  // Head by head.
  ValueId concatenate(std::vector<ValueId> values, int heads = 1) const;

 private:
  std::string tensor_name(const Json& name) const;

  std::optional<int> layer_;  // what "{i}" means
};

// Each gives the node's outputs.
using Lowerer = std::vector<ValueId> (*)(const Site& site);
using Lowerers = std::map<std::string_view, Lowerer>;

Lowerers row_lowerers();
Lowerers attention_lowerers();
Lowerers recurrent_lowerers();

// Builds a recurrence from the members of a `recurrence` node. With `slot`, its states must be that slot's tensors.
ValueId add_recurrence(const Site& site, const Json& bodies, std::vector<ValueId> inputs, const Json* slot);

// One of the `count` tensors of a recurrent slot. `started` is whether a body gives its first value.
void require_state(const Json& slot, size_t count, const std::string& name, const std::vector<int>& shape,
                   bool started);

// A float as `expr` reads it back.
std::string literal(float value);

}  // namespace ingot::keramos
