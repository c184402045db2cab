#include "graph/fusion.h"

#include <algorithm>
#include <functional>
#include <map>

namespace ingot {
namespace {

// Past these, a joined expression would outgrow a kernel's registers and arguments.
constexpr size_t kMaxJoinedTerms = 48;
constexpr size_t kMaxJoinedInputs = 6;
constexpr size_t kMaxSegments = 4;

// One sweep over the nodes, which knows what made each value and what reads it. A node without outputs has been
// absorbed by another, and goes when the sweep ends.
class Sweep {
 public:
  explicit Sweep(Graph& graph) : graph_(graph), makers_(graph.values.size()), readers_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      for (const ValueId output : node.outputs) makers_[output] = &node;
      for (const ValueId input : node.inputs) readers_[input].push_back(&node);
    }
  }
  Sweep(const Sweep&) = delete;
  ~Sweep() {
    std::erase_if(graph_.nodes, [](const Node& node) { return node.outputs.empty(); });
  }

  Node& maker(ValueId value) const { return *makers_[value]; }
  const std::vector<Node*>& readers(ValueId value) const { return readers_[value]; }
  int width(ValueId value) const { return graph_.values[value].width; }

  // The op that makes `value`, if it is an OpType and `value` has just one use.
  template <typename OpType>
  OpType* private_maker(ValueId value) const {
    const bool is_private = readers_[value].size() == 1 && !graph_.returns(value) && !maker(value).outputs.empty();
    return is_private ? std::get_if<OpType>(&maker(value).op) : nullptr;
  }

  void absorb(ValueId value) const { maker(value).outputs.clear(); }

 private:
  Graph& graph_;
  std::vector<Node*> makers_;
  std::vector<std::vector<Node*>> readers_;
};

// The term that reads `value`, which joins `inputs` if it is not there. The first `reserved` inputs are the op's own.
int read_input(Expression& expression, std::vector<ValueId>& inputs, ValueId value, int reserved = 0) {
  const int index = std::find(inputs.begin() + reserved, inputs.end(), value) - inputs.begin();
  if (index == inputs.size()) inputs.push_back(value);
  return expression.add({.op = Term::Op::kInput, .index = index});
}

// Appends a Compute node's terms to `target`, with the term that `read` gives for each value that it reads.
int splice(const Node& source, Expression& target, const std::function<int(ValueId)>& read) {
  return target.append(std::get<Compute>(source.op).expression, [&](int index) { return read(source.inputs[index]); });
}

void join_inputs(const Sweep& sweep, Node& node) {
  size_t terms = std::get<Compute>(node.op).expression.terms.size();
  size_t input_count = node.inputs.size();
  Expression joined;
  std::vector<ValueId> inputs;
  const auto read = [&](ValueId value) { return read_input(joined, inputs, value); };
  splice(node, joined, [&](ValueId value) {
    const auto* inner = sweep.private_maker<Compute>(value);
    if (inner == nullptr || sweep.width(value) != sweep.width(node.outputs[0])) return read(value);
    terms += inner->expression.terms.size();
    input_count += sweep.maker(value).inputs.size() - 1;
    if (terms > kMaxJoinedTerms || input_count > kMaxJoinedInputs) return read(value);
    sweep.absorb(value);
    return splice(sweep.maker(value), joined, read);
  });
  node.op = Compute{std::move(joined)};
  node.inputs = std::move(inputs);
}

// Joining two readers of a value can make it private, so this repeats until nothing changes.
void join_expressions(Graph& graph) {
  for (size_t before = 0; before != graph.nodes.size();) {
    before = graph.nodes.size();
    const Sweep sweep(graph);
    for (Node& node : graph.nodes) {
      if (std::holds_alternative<Compute>(node.op)) join_inputs(sweep, node);
    }
  }
}

Attention::Preparation absorb_preparation(const Sweep& sweep, ValueId& input, int head_width) {
  Attention::Preparation preparation;
  const auto absorb = [&] {
    sweep.absorb(input);
    input = sweep.maker(input).inputs[0];
  };
  if (const auto* rope = sweep.private_maker<Rope>(input); rope && rope->rotation.head_width == head_width) {
    preparation.rotation = rope->rotation;
    absorb();
  }
  if (const auto* norm = sweep.private_maker<Norm>(input); norm && norm->normalization.group == head_width) {
    preparation.norm = norm->normalization;
    absorb();
  }
  return preparation;
}

void fold_preparations(Graph& graph) {
  const Sweep sweep(graph);
  for (Node& node : graph.nodes) {
    if (auto* attention = std::get_if<Attention>(&node.op)) {
      const int head_width = graph.caches[attention->cache].key_width;
      attention->query = absorb_preparation(sweep, node.inputs[0], head_width);
      if (node.inputs.size() > 1) attention->key = absorb_preparation(sweep, node.inputs[1], head_width);
    }
  }
}

// Turns a Compute node into `op`, with the node's expression as an epilogue over `results`.
template <typename OpType>
void become_epilogue(const Sweep& sweep, Node& node, OpType op, const std::vector<ValueId>& results) {
  std::vector<ValueId> inputs = sweep.maker(results[0]).inputs;
  const int own_inputs = inputs.size();
  Expression& epilogue = op.epilogue.emplace();
  splice(node, epilogue, [&](ValueId value) {
    const int result = std::ranges::find(results, value) - results.begin();
    if (result == results.size()) return read_input(epilogue, inputs, value, own_inputs);
    return epilogue.add({.op = Term::Op::kResult, .index = result});
  });
  for (const ValueId result : results) sweep.absorb(result);
  node.op = std::move(op);
  node.inputs = std::move(inputs);
}

// The inputs of `node` that it alone reads, at its own width, from an OpType without an epilogue. The latest is first.
template <typename OpType>
std::vector<ValueId> foldable_inputs(const Sweep& sweep, const Node& node) {
  std::vector<ValueId> values;
  for (const ValueId input : node.inputs) {
    const auto* op = sweep.private_maker<OpType>(input);
    if (op != nullptr && !op->epilogue && sweep.width(input) == sweep.width(node.outputs[0])) values.push_back(input);
  }
  std::ranges::sort(values, std::greater(), [&](ValueId value) { return &sweep.maker(value); });
  return values;
}

template <typename OpType>
bool fold_into(const Sweep& sweep, Node& node) {
  const std::vector<ValueId> values = foldable_inputs<OpType>(sweep, node);
  if (!values.empty()) become_epilogue(sweep, node, std::get<OpType>(sweep.maker(values[0]).op), {values[0]});
  return !values.empty();
}

// A linear is the last choice, since one without an epilogue can still merge with others.
void fold_epilogue(const Sweep& sweep, Node& node) {
  if (fold_into<Norm>(sweep, node) || fold_into<Experts>(sweep, node) || fold_into<Convolution>(sweep, node)) return;
  std::vector<ValueId> results = foldable_inputs<Linear>(sweep, node);
  if (results.empty()) return;
  const ValueId input = sweep.maker(results[0]).inputs[0];
  std::erase_if(results, [&](ValueId value) { return sweep.maker(value).inputs[0] != input; });
  results.resize(std::min(results.size(), kMaxSegments));
  std::ranges::reverse(results);
  Linear merged;
  for (const ValueId result : results) {
    const auto& linear = std::get<Linear>(sweep.maker(result).op);
    merged.segments.push_back(linear.segments[0]);
    merged.precise |= linear.precise;
  }
  become_epilogue(sweep, node, std::move(merged), results);
}

void fold_epilogues(Graph& graph) {
  const Sweep sweep(graph);
  for (Node& node : graph.nodes) {
    const auto* compute = std::get_if<Compute>(&node.op);
    if (compute != nullptr && !compute->expression.reduces()) fold_epilogue(sweep, node);
  }
}

void merge_linears(Graph& graph) {
  const Sweep sweep(graph);
  std::map<std::pair<ValueId, bool>, Node*> first_readers;
  for (Node& node : graph.nodes) {
    const auto* linear = std::get_if<Linear>(&node.op);
    if (linear == nullptr || linear->epilogue) continue;
    Node*& first = first_readers[{node.inputs[0], linear->precise}];
    if (first == nullptr || first->outputs.size() == kMaxSegments) {
      first = &node;
      continue;
    }
    std::get<Linear>(first->op).segments.push_back(linear->segments[0]);
    first->outputs.push_back(node.outputs[0]);
    node.outputs.clear();
  }
}

// A norm that only linears read is cheap enough for each of them to repeat. Experts take one if it has a place.
void fold_norms(Graph& graph, ExpertNorms* expert_norms) {
  const Sweep sweep(graph);
  for (Node& node : graph.nodes) {
    const auto* norm = std::get_if<Norm>(&node.op);
    const ValueId value = node.outputs[0];
    if (norm == nullptr || norm->epilogue || norm->normalization.group != sweep.width(value)) continue;
    const auto can_take_norm = [&](const Node* reader) {
      const bool has_place = std::holds_alternative<Linear>(reader->op) ||
                             (expert_norms != nullptr && std::holds_alternative<Experts>(reader->op));
      return has_place && reader->inputs[0] == value && std::ranges::count(reader->inputs, value) == 1;
    };
    if (graph.returns(value) || !std::ranges::all_of(sweep.readers(value), can_take_norm)) continue;
    for (Node* reader : sweep.readers(value)) {
      auto* linear = std::get_if<Linear>(&reader->op);
      (linear != nullptr ? linear->norm : (*expert_norms)[reader->outputs[0]]) = norm->normalization;
      reader->inputs[0] = node.inputs[0];
    }
    node.outputs.clear();
  }
}

template <typename... OpTypes>
bool is_one_of(const Node& node) {
  return (std::holds_alternative<OpTypes>(node.op) || ...);
}

// Whether a row's output follows from that row of the inputs alone.
bool is_row_local(const Node& node) {
  return is_one_of<Compute, Norm, Linear, Gather, HeadLinear, Route, Experts>(node);
}

}  // namespace

void select_output_rows(Graph& graph) {
  const auto can_skip_rows = [&](const Node& node) { return is_row_local(node) && node.outputs[0] != graph.hidden; };
  const auto cut = std::find_if_not(graph.nodes.rbegin(), graph.nodes.rend(), can_skip_rows).base();
  std::vector<Node> tail(std::make_move_iterator(cut), std::make_move_iterator(graph.nodes.end()));
  graph.nodes.erase(cut, graph.nodes.end());

  std::map<ValueId, ValueId> selections;
  const auto select = [&](ValueId& value) {
    if (graph.values[value].selected) return;
    const auto [entry, is_new] = selections.try_emplace(value, graph.values.size());
    if (is_new) {
      graph.values.push_back({.width = graph.values[value].width, .selected = true});
      graph.nodes.push_back({.op = SelectRows{}, .inputs = {value}, .outputs = {entry->second}});
    }
    value = entry->second;
  };
  for (Node& node : tail) {
    std::ranges::for_each(node.inputs, select);
    graph.values[node.outputs[0]].selected = true;
  }
  select(graph.output);
  std::ranges::move(tail, std::back_inserter(graph.nodes));
}

void fuse(Graph& graph, ExpertNorms* expert_norms) {
  join_expressions(graph);
  fold_preparations(graph);
  fold_epilogues(graph);
  merge_linears(graph);
  fold_norms(graph, expert_norms);
}

}  // namespace ingot
