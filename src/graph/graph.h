// A model as backends see it: nodes in running order, over values, weights and state. It holds no model's name.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/tensor.h"
#include "graph/ops.h"

namespace ingot {

using ValueId = int;  // into Graph::values

struct Value {
  int width = 0;
  bool selected = false;  // has only the rows that SelectRows keeps
};

// Its inputs and outputs have the same rows, but for SelectRows. Each value is the output of one node.
struct Node {
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

// One layer's keys and values, in pages.
struct CacheSlot {
  int heads = 0;
  int key_width = 0;  // of one head
  int value_width = 0;
  int window = 0;                     // 0 to see everything
  int page_table = 0;                 // slots with one window share page numbers: see Graph::page_table_windows
  std::optional<SlotId> recent_tier;  // see backend/cache_codec.h
  bool values_in_keys = false;        // a value equals its key's last columns, as in latent attention
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Value> values;
  std::vector<Tensor> weights;  // a tied weight is here once; vectors are F32
  std::vector<CacheSlot> caches;
  std::vector<int> page_table_windows;
  std::vector<int64_t> states;  // how many f32 values each sequence keeps for a recurrent op, in any layout
  ValueId output = 0;
  std::optional<ValueId> hidden;  // what a drafter's head reads, which each step returns for all of its rows

  bool returns(ValueId value) const { return value == output || value == hidden; }
  int output_width() const { return values[output].width; }
};

// The weights that an op multiplies by.
std::vector<WeightId> matrices_of(const Op& op);

// "linear", "attention".
std::string_view op_name(const Op& op);

// "norm, linear 2048 > 8192 Q4_K | 8192 Q4_K, result0 * result1". Equal work has an equal description.
std::string describe(const Graph& graph, const Node& node);

}  // namespace ingot
