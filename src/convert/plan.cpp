#include "convert/plan.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/sha256.h"
#include "base/thread_pool.h"

namespace ingot {
namespace {

// Every field of a node. There is no catch-all, so a new op does not compile until it is listed.
class Facts {
 public:
  Facts(const Graph& graph, const Node& node) : graph_(graph) {
    for (const ValueId input : node.inputs) add("input", input);
    for (const ValueId output : node.outputs) add("width", graph.values[output].width);
    std::visit([&](const auto& op) { list(op); }, node.op);
  }

  std::vector<std::pair<std::string_view, double>> numbers;
  std::vector<WeightId> weights;

 private:
  template <typename... Values>
  void add(std::string_view name, const Values&... values) {
    (numbers.emplace_back(name, static_cast<double>(values)), ...);
  }

  template <typename Item>
  void add(std::string_view name, const std::vector<Item>& items) {
    for (const Item& item : items) add(name, item);
  }

  template <typename Part>
  void list(const std::optional<Part>& part) {
    add("optional part", part.has_value());
    if (part) list(*part);
  }

  template <typename Part>
  void list(const std::vector<Part>& parts) {
    add("count of parts", parts.size());
    for (const Part& part : parts) list(part);
  }

  template <typename First, typename Second, typename... Rest>
  void list(const First& first, const Second& second, const Rest&... rest) {
    list(first);
    list(second, rest...);
  }

  void list(WeightId id) {
    weights.push_back(id);
    add("shape", graph_.weights[id].shape);
  }

  void list(const Term& term) {
    add("arithmetic", term.op, term.a, term.b, term.c);
    add("constant", term.constant);
    term.op == Term::Op::kVector ? list(term.index) : add("operand", term.index);
  }

  void list(const Normalization& norm) {
    add("kind of norm", norm.group, norm.centered);
    add("epsilon", norm.epsilon);
    list(norm.gain, norm.bias);
  }

  void list(const Rotation& rotation) {
    add("pairing for RoPE", rotation.head_width, rotation.interleaved, rotation.frequencies.size());
    add("RoPE frequency", rotation.frequencies);
    add("stretched RoPE frequency", rotation.stretched_frequencies);
    add("RoPE axis", rotation.axes);
    add("RoPE scale", rotation.scale);
  }

  void list(const CacheSlot& cache) {
    add("shape of cache", cache.heads, cache.key_width, cache.value_width);
    add("sliding window", cache.window);
  }

  void list(const Attention& op) {
    add("heads", op.cache, op.heads);
    add("scale", op.scale);
    add("soft cap", op.soft_cap);
    list(graph_.caches[op.cache], op.sink_logits, op.query.norm, op.query.rotation, op.key.norm, op.key.rotation);
  }

  void list(const Route& op) {
    add("choice of experts", op.count, op.scoring, op.groups, op.groups_kept);
    add("normalising of experts' weights", op.normalized, op.epsilon);
    list(op.selection_bias, op.gains);
  }

  void list(const DeltaRule& op) {
    add("heads", op.key_heads, op.key_width, op.value_heads, op.value_width);
    add("order of heads", op.tiled);
    list(op.rate, op.bias);
  }

  void list(const GeneralAttention& op) {
    add("setting", op.cache, op.heads, op.scale, op.soft_cap, op.window, op.anchors);
    list(graph_.caches[op.cache], op.bias, op.keys, op.values);
  }

  void list(const Formula& formula) {
    add("formula", formula.kind, formula.op, formula.constant, formula.source);
    list(formula.subscripts, formula.operands);
  }

  void list(const Recurrence::Array& array) {
    add("array", array.home, array.shape.size());
    add("shape", array.shape);
    array.home == Recurrence::Array::Home::kWeight ? list(array.place) : add("place", array.place);
  }

  void list(const Recurrence::Assignment& line) {
    add("array", line.array), add("index", line.indices), list(line.value);
  }
  void list(const Recurrence& op) { add("size", op.index_sizes), list(op.arrays, op.start, op.step); }
  void list(const Formula::Subscript& subscript) { add("subscript", subscript.index, subscript.offset); }
  void list(const GeneralAttention::Table& table) { add("shape", table.rows, table.width), list(table.weight); }
  void list(const Embed& op) { add("lookup", op.index, op.axis), add("scale", op.scale), list(op.table); }
  void list(const Expression& expression) { list(expression.terms); }
  void list(const Compute& op) { list(op.expression); }
  void list(const Norm& op) { list(op.normalization, op.epilogue); }
  void list(const Linear::Segment& segment) { list(segment.weight, segment.bias); }
  void list(const Linear& op) { add("precision", op.precise), list(op.segments, op.norm, op.epilogue); }
  void list(const Rope& op) { list(op.rotation); }
  void list(const SelectRows& /*op*/) {}
  void list(const Gather& op) { add("column", op.columns); }
  void list(const HeadLinear& op) { list(op.weight); }
  void list(const Experts& op) { list(op.up, op.activation, op.down, op.epilogue); }
  void list(const ChooseAdapters& op) { add("adapters", op.count); }
  void list(const Convolution& op) { add("taps", op.taps), list(op.weight, op.bias, op.epilogue); }
  void list(const SelectiveScan& op) { add("width of state", op.state_width), list(op.rate); }

  const Graph& graph_;
};

bool is_close(double a, double b, double slack) { return a == b || std::abs(a - b) <= 2e-6 * std::abs(a) + slack; }

// Sorted, since a GGUF has some heads in another order.
void require_same_vector(const Tensor& source, const Tensor& converted) {
  std::vector<float> before = source.floats(), after = converted.floats();
  for (std::vector<float>* values : {&before, &after})
    std::ranges::sort(*values, [](float a, float b) { return std::strong_order(a, b) < 0; });
  if (!std::ranges::equal(before, after, [](float a, float b) { return is_close(a, b, 2e-6); })) {
    fail("{} has other values than {}", converted.name, source.name);
  }
}

void require_same_node(const Graph& source, const Graph& converted, size_t index) {
  const Node &before = source.nodes[index], &after = converted.nodes[index];
  const Facts wanted(source, before), found(converted, after);
  const auto [a, b] = std::ranges::mismatch(wanted.numbers, found.numbers, [](const auto& x, const auto& y) {
    return x.first == y.first && (is_close(x.second, y.second, 1e-25) || x.first == "order of heads");
  });
  const bool both_go_on = a != wanted.numbers.end() && b != found.numbers.end();
  if (both_go_on && before.op.index() == after.op.index() && a->first == b->first && a->first != "input" &&
      !std::holds_alternative<Compute>(before.op)) {
    fail("the {} of its {} is {:.7g}, and not {:.7g}", a->first, op_name(before.op), b->second, a->second);
  }
  if (before.op.index() != after.op.index() || a != wanted.numbers.end() || b != found.numbers.end()) {
    fail("it computes `{}`, and not `{}`", describe(converted, after), describe(source, before));
  }
  for (size_t i = 0; i < wanted.weights.size(); ++i) {
    const Tensor& weight = source.weights[wanted.weights[i]];
    if (weight.shape.size() == 1) require_same_vector(weight, converted.weights[found.weights[i]]);
  }
}

// A hash for each piece of a few megabytes, so that threads can share a large tensor.
std::string hash_weights(const Graph& graph, int threads, const std::stop_token& stop) {
  std::vector<std::tuple<const Tensor*, int64_t, int64_t>> pieces;
  for (const Tensor& tensor : graph.weights) {
    const int64_t step = 16 * std::max<int64_t>(1, (1 << 17) / tensor.row_bytes());
    for (int64_t row = 0; row < tensor.rows(); row += step)
      pieces.emplace_back(&tensor, row, std::min(step, tensor.rows() - row));
  }
  std::vector<std::string> hashes(pieces.size());
  ThreadPool(threads).run_ranges(pieces.size(), [&](int begin, int end, int /*thread*/) {
    std::string bytes;
    for (int i = begin; i < end && !stop.stop_requested(); ++i) {
      const auto [tensor, row, count] = pieces[i];
      bytes.resize(count * tensor->row_bytes());
      tensor->read_rows(row, std::as_writable_bytes(std::span(bytes)));
      hashes[i] = formatted("{} {}", tensor->type->name, sha256(bytes));
    }
  });
  return joined(hashes, "\n");
}

}  // namespace

std::vector<WeightId> weights_of(const Graph& graph, const Node& node) { return Facts(graph, node).weights; }

void require_same_plan(const Blueprint& source, const Blueprint& converted) {
  const size_t count = source.graph.nodes.size();
  for (size_t index = 0; index < std::min(count, converted.graph.nodes.size()); ++index) {
    require_same_node(source.graph, converted.graph, index);
  }
  if (count != converted.graph.nodes.size()) fail("it has {} ops, and not {}", converted.graph.nodes.size(), count);
  const Purpose &before = source.purpose, &after = converted.purpose;
  if (before.task != after.task || before.pooling != after.pooling || before.normalized != after.normalized ||
      before.default_prompt != after.default_prompt) {
    fail("it differs in its task, pooling, normalising or default prompt");
  }
  if (source.stretch_after != converted.stretch_after) fail("it differs in its original context");
}

std::string fingerprint(const Blueprint& blueprint, const EngineOptions& options, const std::stop_token& stop) {
  const Purpose& purpose = blueprint.purpose;
  Hasher hasher;
  hasher.add(formatted("ingot plan 1 {} {} {} {} {}\n", task_name(purpose.task), static_cast<int>(purpose.pooling),
                       purpose.normalized, blueprint.bidirectional, blueprint.stretch_after));
  for (const Node& node : blueprint.graph.nodes) {
    const Facts facts(blueprint.graph, node);
    hasher.add(formatted("{} [{}] [{}]\n", op_name(node.op), joined(std::views::values(facts.numbers)),
                         joined(facts.weights)));
  }
  for (const auto& [index, scale] : options.adapters) hasher.add(formatted("adapter {} {}\n", index, scale));
  hasher.add(hash_weights(blueprint.graph, options.threads, stop));
  return hasher.finish();
}

}  // namespace ingot
