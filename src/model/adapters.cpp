#include "model/adapters.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/half.h"
#include "graph/validation.h"

namespace ingot {
namespace {

using Updates = std::map<std::string, LowRank>;

std::string place_of(const Adapter& adapter) {
  return formatted("adapter {}{}", adapter.path.string(),
                   adapter.trained_on.empty() ? "" : ", for " + adapter.trained_on);
}

// Such a model runs its value heads in the order of its own format.
bool heads_depend_on_format(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    const auto* rule = std::get_if<DeltaRule>(&node.op);
    return rule != nullptr && rule->value_heads != rule->key_heads;
  });
}

LowRank laid_out(LowRank update, const std::string& module, const Sources::Bound& bound, bool is_gguf) {
  if (const Shape shape = {update.b.rows(), update.a.columns()}; shape != bound.shape) {
    fail("it is for another model: its {} has shape [{}], and this model's has [{}]", module, joined(shape),
         joined(bound.shape));
  }
  if (!is_gguf || bound.gguf_rows.empty()) return update;
  if (bound.gguf_rows.size() != update.b.rows()) fail("the family's order of rows does not fit {}", module);
  std::vector<int64_t> inverse(bound.gguf_rows.size());
  for (size_t row = 0; row < inverse.size(); ++row) inverse[bound.gguf_rows[row]] = row;
  update.b = select_rows(update.b, inverse);
  return update;
}

Updates place(const Adapter& adapter, const Blueprint& blueprint) {
  const Sources& sources = blueprint.sources;
  const bool is_gguf = !adapter.gguf_architecture.empty();
  if (is_gguf && std::ranges::count(sources.gguf_architectures, adapter.gguf_architecture) == 0)
    fail("it is for another model: a {}, and not a {}", adapter.gguf_architecture, blueprint.family);
  std::map<std::string, const decltype(sources.bound)::value_type*> by_name;
  for (const auto& entry : sources.bound) by_name[is_gguf ? entry.second.gguf_name : entry.second.name] = &entry;
  const bool other_order = is_gguf != sources.is_gguf && heads_depend_on_format(blueprint.graph);

  Updates updates;
  for (const auto& [module, update] : adapter.updates) {
    std::string name = module + ".weight";
    for (const auto& [part, replacement] : sources.renames)
      name = is_gguf ? name : renamed_part(name, part, replacement);
    const auto found = by_name.find(name);
    if (found == by_name.end() && name == (is_gguf ? "output.weight" : "lm_head.weight")) {
      updates[std::string(kTiedHead)] = update;
      continue;
    }
    if (found == by_name.end()) fail("it is for another model: this one has no matrix {}", module);
    const auto& [tensor_name, bound] = *found->second;
    if (other_order && bound.name.find(".linear_attn.") != std::string::npos)
      fail("{} has its heads in another order in a GGUF: use an adapter and a model of one format", module);
    if (!updates.emplace(tensor_name, laid_out(update, module, bound, is_gguf)).second)
      fail("it updates {} twice", module);
  }
  return updates;
}

// The update that reaches a tensor through the views that made it. `used` gains the name that it is listed under.
std::optional<LowRank> follow(const Updates& updates, const Sources& sources, const std::string& name,
                              std::set<std::string>& used) {
  if (const auto found = updates.find(name); found != updates.end()) {
    used.insert(name);
    return found->second;
  }
  const auto view = sources.views.find(name);
  if (view == sources.views.end()) return std::nullopt;
  std::optional<LowRank> update = follow(updates, sources, view->second.parent, used);
  if (update && !view->second.rows.empty()) update->b = select_rows(update->b, view->second.rows);
  return update;
}

// One half of each adapter's update, padded with zeros to one shape. Beside quantised weights, 16 bits lose nothing.
Tensor stack_halves(const Tensor& matrix, std::span<const std::optional<LowRank>> updates, bool is_b, int64_t rank) {
  const int64_t rows = is_b ? matrix.rows() : rank, columns = is_b ? rank : matrix.columns();
  const Shape shape = {std::ssize(updates), rows, columns};
  const std::string name = matrix.name + (is_b ? ".lora_b" : ".lora_a");
  std::vector<float> values(updates.size() * rows * columns);
  for (size_t index = 0; index < updates.size(); ++index) {
    if (!updates[index]) continue;
    const Tensor& half = is_b ? updates[index]->b : updates[index]->a;
    const std::vector<float> given = half.floats();
    for (int64_t row = 0, width = half.columns(); row < half.rows(); ++row) {
      std::ranges::transform(std::span(given).subspan(row * width, width), &values[(index * rows + row) * columns],
                             [scale = is_b ? updates[index]->scale : 1](float value) { return value * scale; });
    }
    if (!std::ranges::all_of(std::span(values).subspan(index * rows * columns, rows * columns),
                             [](float value) { return std::fabs(value) < 65504; })) {
      fail("the adapter's tensor {} is corrupt: it has values that are NaN or huge", half.name);
    }
  }
  if (!matrix.type->codec) return tensor_from_floats(name, shape, values);
  std::vector<std::byte> bytes(values.size() * sizeof(uint16_t));
  std::ranges::transform(values, reinterpret_cast<uint16_t*>(bytes.data()), f16_from_float);
  return tensor_from_bytes(name, kF16, shape, std::move(bytes));
}

class Rewriter {
 public:
  Rewriter(Blueprint& blueprint, std::span<const Adapter> adapters)
      : graph_(blueprint.graph), sources_(blueprint.sources), adapters_(adapters), used_(adapters.size()) {
    for (const Adapter& adapter : adapters) placed_.push_back(place_adapter(adapter, blueprint));
  }

  void run() {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    const int count = std::min<int>(adapters_.size(), kMaxStackedAdapters);
    route_ = add(ChooseAdapters{count}, {}, {.width = 2 * count});
    for (Node& node : nodes) add_adapted(std::move(node));
    for (size_t index = 0; index < adapters_.size(); ++index) {
      for (const auto& [name, update] : placed_[index]) {
        if (!used_[index].contains(name))
          fail("{}: it updates {}, which is not run as a plain linear layer", place_of(adapters_[index]), name);
      }
    }
  }

 private:
  ValueId add(Op op, std::vector<ValueId> inputs, Value output) {
    graph_.values.push_back(output);
    graph_.nodes.push_back({std::move(op), std::move(inputs), {static_cast<ValueId>(graph_.values.size() - 1)}});
    return graph_.values.size() - 1;
  }

  ValueId route_for(const Value& value) {
    if (value.selected && !selected_route_)
      selected_route_ = add(SelectRows{}, {route_}, {graph_.values[route_].width, true});
    return value.selected ? *selected_route_ : route_;
  }

  std::optional<LowRank> update_of(size_t index, const Linear& linear) {
    const Tensor& matrix = graph_.weights[linear.segments[0].weight];
    const std::string tied(kTiedHead);
    if (!linear.precise || !placed_[index].contains(tied))
      return follow(placed_[index], sources_, matrix.name, used_[index]);
    used_[index].insert(tied);
    return within(place_of(adapters_[index]),
                  [&] { return laid_out(placed_[index].at(tied), tied, {.shape = matrix.shape}, false); });
  }

  void add_adapted(Node node) {
    const auto* linear = std::get_if<Linear>(&node.op);
    std::vector<std::optional<LowRank>> updates;
    int64_t rank = 0;
    for (size_t index = 0; linear != nullptr && index < adapters_.size(); ++index) {
      if (updates.emplace_back(update_of(index, *linear))) rank = std::max(rank, updates.back()->a.rows());
    }
    if (rank == 0) return graph_.nodes.push_back(std::move(node));

    const Tensor matrix = graph_.weights[linear->segments[0].weight];
    const WeightId a = graph_.weights.size();
    for (const bool is_b : {false, true}) graph_.weights.push_back(stack_halves(matrix, updates, is_b, rank));
    const Value output = graph_.values[node.outputs[0]];
    const ValueId plain = add(node.op, node.inputs, output);
    const Experts experts{.up = {{a}}, .activation = {{{.op = Term::Op::kResult, .index = 0}}}, .down = {a + 1}};
    const ValueId change = add(experts, {node.inputs[0], route_for(output)}, output);
    const Expression sum{{{.op = Term::Op::kInput, .index = 0},
                          {.op = Term::Op::kInput, .index = 1},
                          {.op = Term::Op::kAdd, .a = 0, .b = 1}}};
    graph_.nodes.push_back({Compute{sum}, {plain, change}, node.outputs});
  }

  Graph& graph_;
  const Sources& sources_;
  std::span<const Adapter> adapters_;
  std::vector<Updates> placed_;
  std::vector<std::set<std::string>> used_;
  ValueId route_ = 0;
  std::optional<ValueId> selected_route_;
};

}  // namespace

Updates place_adapter(const Adapter& adapter, const Blueprint& blueprint) {
  return within(place_of(adapter), [&] { return place(adapter, blueprint); });
}

Tensor merged(const Tensor& matrix, const LowRank& update, float scale) {
  const auto read_rows = [matrix, a = std::make_shared<const std::vector<float>>(update.a.floats()), b = update.b,
                          scale = scale * update.scale](int64_t first_row, std::span<std::byte> out) {
    const int64_t width = matrix.columns(), rank = b.columns();
    std::vector<float> values(out.size() / sizeof(float)), shares(values.size() / width * rank);
    matrix.read_floats(first_row, values);
    b.read_floats(first_row, shares);
    for (size_t index = 0; index < shares.size(); ++index) {
      float* row = &values[index / rank * width];
      std::transform(row, row + width, &(*a)[index % rank * width], row,
                     [share = scale * shares[index]](float value, float along) { return value + share * along; });
    }
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
  };
  return {.name = matrix.name, .type = &kF32, .type_name = "F32", .shape = matrix.shape, .read_rows = read_rows};
}

void add_adapters(Blueprint& blueprint, std::span<const Adapter> adapters) {
  require_between("the count of adapters", adapters.size(), 0, kMaxExperts);
  if (!adapters.empty()) Rewriter(blueprint, adapters).run();
  blueprint.adapters = adapters.size();
}

}  // namespace ingot
