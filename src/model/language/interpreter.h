// Runs model documents. They come from users too, so a run is bounded, and reaches only what it is given.
#pragma once

#include <map>
#include <set>
#include <span>

#include "graph/builder.h"
#include "model/language/arguments.h"
#include "model/language/syntax.h"
#include "model/sources.h"

namespace ingot::language {

constexpr int64_t kMaxSteps = 20'000'000;
constexpr int kMaxEvaluationDepth = 500;
constexpr int kMaxNodes = 100'000;

class Interpreter {
 public:
  // `use` finds documents in `library`.
  Interpreter(std::span<const Document> library, GraphBuilder& graph) : library_(library), graph_(graph) {}

  void define(const std::string& name, Object value) { globals_[name] = std::move(value); }
  void define_function(const std::string& name, std::function<Object(Arguments&)> call) {
    define(name, Function{name, std::move(call)});
  }
  Object global(const std::string& name) const;

  // Errors end with the file and line, and those of each caller.
  void run(const Document& document);

  // Counts work toward kMaxSteps. A function that makes something large calls it first.
  void charge(int64_t steps);

  GraphBuilder& graph() { return graph_; }
  Activation add_node(Op op, const std::vector<Activation>& inputs, int head = 0);

  // A tensor's name must be its own, so one that is made from another gets a suffix.
  std::string derived_name(std::string_view source);
  std::map<std::string, Sources::View> views;

 private:
  using Scope = std::map<std::string, Object, std::less<>>;

  struct Frame {
    const Document* document;
    int line = 0;
    Scope* scope;
  };

  void run_body(const Document& document);
  void use(const std::string& name);
  // Returns what a `return` gave, if one ran.
  std::optional<Object> execute(const Syntax& statement);
  void assign(const Syntax& target, const Object& value);
  Object make_function(const Syntax& definition);

  Object evaluate(const Syntax& syntax);
  Object evaluate_unbounded(const Syntax& syntax);
  Object look_up(const std::string& name) const;
  Object binary(const Syntax& syntax);
  Object call(const Syntax& syntax);
  void comprehend(const Syntax& syntax, size_t clause, List& items);

  std::span<const Document> library_;
  GraphBuilder& graph_;
  Scope globals_;
  std::vector<Frame> frames_;
  std::set<std::string> used_;
  int64_t steps_ = 0;
  int depth_ = 0;
  int derived_tensors_ = 0;
};

}  // namespace ingot::language
