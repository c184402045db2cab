// Builds a Recurrence from the declarations and bodies of a `recurrence` node.
#include <algorithm>
#include <set>

#include "graph/validation.h"
#include "model/keramos/formula_parser.h"
#include "model/keramos/lowering.h"

namespace ingot::keramos {
namespace {

using enum Recurrence::Array::Home;

constexpr size_t kMaxArrays = 256, kMaxDimensions = 8;
constexpr double kMaxCells = 1 << 24;     // of the state, and of the scratch
constexpr double kMaxRowTerms = 1 << 30;  // evaluated for one row

class RecurrenceBuilder {
 public:
  RecurrenceBuilder(const Site& site, const Json& node, std::vector<ValueId> inputs)
      : site_(site), node_(node, 0), inputs_(std::move(inputs)) {}

  ValueId build(const Json* slot) && {
    declare_indices();
    declare_weights();
    const std::vector<Statement> starts = statements("init"), lets = statements("let"), updates = statements("update");
    if (updates.empty() || !node_["readout"].is_string()) refuse(31, "it needs an 'update', and one 'readout'");
    std::vector<int> states;
    states.reserve(updates.size());
    for (const Statement& update : updates) states.push_back(declare(update.target, kState));
    const std::set<int> started = add_starts(starts, states, updates);
    if (slot != nullptr) check_slot(*slot, updates, states, started);

    for (const int state : states) readable_.insert(state);
    declare_inputs();
    for (const Statement& let : lets) {
      const int array = declare(let.target, kScratch);
      op_.step.push_back(assignment(array, let));
      readable_.insert(array);
    }
    add_updates(updates, states);
    const Statement readout = statement(node_.text("readout"));
    op_.step.push_back(assignment(declare(readout.target, kOutput), readout));
    return site_.add(std::move(op_), std::move(inputs_));
  }

 private:
  struct Statement {
    std::string text;
    Declaration target;
  };

  static Statement statement(const std::string& text) { return {text, parse_declaration(text, true)}; }

  std::vector<std::string> texts(std::string_view key) const {
    const Json& list = node_[key];
    if (list.is_null()) return {};
    if (!list.is_array() || !std::ranges::all_of(list, &Json::is_string))
      refuse(31, "'{}' must be a list of strings", key);
    return node_.names(key);
  }

  std::vector<Statement> statements(std::string_view key) const {
    std::vector<Statement> all;
    std::ranges::transform(texts(key), std::back_inserter(all), statement);
    return all;
  }

  void claim(const std::string& name) const {
    if (!is_identifier(name) || is_reserved(name) || indices_.contains(name) || arrays_.contains(name)) {
      refuse(31, "{} is not a name that is free to declare", shown(name));
    }
  }

  void declare_indices() {
    if (!node_["index"].is_object()) refuse(31, "'index' must map names to sizes");
    for (const auto& [name, size] : node_["index"].items()) {
      claim(name);
      if (!is_integer(size, 1)) refuse(31, "index '{}' cannot have the size {}", name, shown(size));
      require_between("an index's size", size.get<int>(), 1, kMaxWidth);
      indices_[name] = op_.index_sizes.size();
      op_.index_sizes.push_back(size.get<int>());
    }
  }

  int index(const std::string& name) const {
    if (!indices_.contains(name)) refuse(32, "{} is not an index", shown(name));
    return indices_.at(name);
  }

  std::vector<int> shape_of(const Declaration& declared) const {
    std::vector<int> shape;
    double cells = 1;
    for (const std::string& name : declared.indices) cells *= shape.emplace_back(op_.index_sizes[index(name)]);
    if (cells > kMaxWidth || shape.size() > kMaxDimensions) {
      fail("'{}' may have at most {} values, in {} dimensions", declared.name, kMaxWidth, kMaxDimensions);
    }
    return shape;
  }

  int add_array(Recurrence::Array::Home home, std::vector<int> shape) {
    op_.arrays.push_back({home, static_cast<int>(op_.floats_in(home)), std::move(shape)});
    if (op_.arrays.size() > kMaxArrays || op_.floats_in(home) > kMaxCells) {
      fail("a recurrence may have at most {} arrays, and {} values of each kind", kMaxArrays, kMaxCells);
    }
    return op_.arrays.size() - 1;
  }

  int declare(const Declaration& declared, Recurrence::Array::Home home) {
    claim(declared.name);
    return arrays_[declared.name] = add_array(home, shape_of(declared));
  }

  void declare_weights() {
    const Json& weights = node_["weights"];
    if (weights.is_null()) return;
    if (!weights.is_object() || !std::ranges::all_of(weights, &Json::is_string)) {
      refuse(31, "'weights' must map declarations to tensors' names");
    }
    for (const auto& [text, name] : weights.items()) {
      const int id = declare(parse_declaration(text, false), kWeight);
      const Tensor tensor = site_.tensor(name);
      if (tensor.rows() * tensor.columns() != op_.arrays[id].size()) {
        refuse(34, "tensor {} has shape [{}], which does not fit {}", tensor.name, joined(tensor.shape), text);
      }
      op_.arrays[id].place = site_.graph.vector(tensor);
      readable_.insert(id);
    }
  }

  void declare_inputs() {
    const std::vector<std::string> declared = texts("inputs");
    if (declared.size() != inputs_.size()) refuse(31, "'inputs' must declare each of its {} inputs", inputs_.size());
    for (size_t i = 0; i < declared.size(); ++i) {
      const int id = declare(parse_declaration(declared[i], false), kInput), width = site_.graph.width(inputs_[i]);
      if (width != op_.arrays[id].size()) refuse(34, "an input that is {} wide does not fit {}", width, declared[i]);
      op_.arrays[id].place = i;
      readable_.insert(id);
    }
  }

  std::vector<int> indices_of(const Declaration& target) const {
    std::vector<int> indices;
    for (const std::string& name : target.indices) {
      if (std::ranges::count(target.indices, name) > 1)
        refuse(32, "'{}' is assigned with '{}' twice", target.name, name);
      indices.push_back(index(name));
    }
    return indices;
  }

  double terms_of(const Formula& formula) const {
    double terms = 1;
    for (const Formula& operand : formula.operands) terms += terms_of(operand);
    return terms * (formula.kind == Formula::Kind::kSum ? op_.index_sizes[formula.source] : 1);
  }

  Recurrence::Assignment assignment(int array, const Statement& statement) {
    const auto find_array = [&](const std::string& name, size_t subscripts) {
      const auto found = arrays_.find(name);
      if (found == arrays_.end() || !readable_.contains(found->second))
        refuse(32, "{} cannot read '{}'", shown(statement.text), name);
      if (op_.arrays[found->second].shape.size() != subscripts)
        refuse(32, "'{}' does not take {} indices", name, subscripts);
      return found->second;
    };
    Recurrence::Assignment result{array, indices_of(statement.target)};
    result.value = parse_body(statement.text, statement.target.body,
                              {std::bind_front(&RecurrenceBuilder::index, this), find_array, result.indices});
    row_terms_ += terms_of(result.value) * op_.arrays[array].size();
    if (row_terms_ > kMaxRowTerms) fail("a recurrence may take at most {} operations a token", kMaxRowTerms);
    return result;
  }

  // Returns the states that have a body to start them.
  std::set<int> add_starts(const std::vector<Statement>& starts, const std::vector<int>& states,
                           const std::vector<Statement>& updates) {
    std::set<int> started;
    for (const Statement& start : starts) {
      const auto found = arrays_.find(start.target.name);
      if (found == arrays_.end() || op_.arrays[found->second].home != kState || !started.insert(found->second).second ||
          op_.arrays[found->second].shape != shape_of(start.target)) {
        refuse(33, "'init' must assign a state once, in its shape, and {} does not", shown(start.text));
      }
      op_.start.push_back(assignment(found->second, start));
    }
    for (size_t i = 0; i < states.size(); ++i) {
      if (!started.contains(states[i])) op_.start.push_back({states[i], indices_of(updates[i].target), {}});
    }
    return started;
  }

  void check_slot(const Json& slot, const std::vector<Statement>& updates, const std::vector<int>& states,
                  const std::set<int>& started) const {
    for (size_t i = 0; i < states.size(); ++i) {
      require_state(slot, states.size(), updates[i].target.name, op_.arrays[states[i]].shape,
                    started.contains(states[i]));
    }
  }

  static Formula element(int array, const std::vector<int>& indices) {
    Formula read{.kind = Formula::Kind::kRead, .source = array};
    for (const int index : indices) read.subscripts.push_back({index});
    return read;
  }

  // Every new state is formed before any replaces the old, which a row that sits out depth_route's step keeps.
  void add_updates(const std::vector<Statement>& updates, const std::vector<int>& states) {
    std::optional<int> active;
    if (site_.model.active) {
      active = add_array(kInput, {1});
      op_.arrays[*active].place = inputs_.size();
      inputs_.push_back(*site_.model.active);
    }
    std::vector<Recurrence::Assignment> replacements;
    for (size_t i = 0; i < states.size(); ++i) {
      Recurrence::Assignment next = assignment(add_array(kScratch, op_.arrays[states[i]].shape), updates[i]);
      if (active) {
        next.value = {.kind = Formula::Kind::kArithmetic,
                      .op = Term::Op::kWhere,
                      .operands = {element(*active, {-1}), next.value, element(states[i], next.indices)}};
      }
      replacements.push_back({states[i], next.indices, element(next.array, next.indices)});
      op_.step.push_back(std::move(next));
    }
    op_.step.insert(op_.step.end(), replacements.begin(), replacements.end());
  }

  const Site& site_;
  Entry node_;
  std::vector<ValueId> inputs_;
  Recurrence op_;
  std::map<std::string, int> indices_, arrays_;
  std::set<int> readable_;
  double row_terms_ = 0;
};

}  // namespace

void require_state(const Json& slot, size_t count, const std::string& name, const std::vector<int>& shape,
                   bool started) {
  const auto fits = [&](const Json& tensor) {
    return tensor["name"] == name && tensor["shape"] == Json(shape) && (tensor["init"] == "body") == started;
  };
  if (slot["tensors"].size() != count || std::ranges::none_of(slot["tensors"], fits)) {
    refuse(slot["op"] == "recurrence" ? 33 : 13, "its slot needs {} tensors, one of them '{}' [{}] with init {}", count,
           name, joined(shape), started ? "\"body\"" : "0");
  }
}

ValueId add_recurrence(const Site& site, const Json& bodies, std::vector<ValueId> inputs, const Json* slot) {
  return RecurrenceBuilder(site, bodies, std::move(inputs)).build(slot);
}

}  // namespace ingot::keramos
