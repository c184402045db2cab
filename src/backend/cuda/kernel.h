// A kernel, specialised: one of the files in kernels/, after the definitions that it needs.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace ingot::cuda {

class Kernel {
 public:
  // `name` is the file's, less ".cu", and the function's.
  explicit Kernel(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  std::string source() const;

  Kernel& define(std::string_view code);
  Kernel& constant(std::string_view name, int value);
  Kernel& constant(std::string_view name, bool value);
  Kernel& constant(std::string_view name, float value);

  // Structs of constants, like NoNorm and NoRotation in heads.cuh.
  Kernel& norm(std::string_view name, const Graph& graph, const std::optional<Normalization>& norm);
  Kernel& rotation(std::string_view name, const std::optional<Rotation>& rotation);

  // A struct for an expression of `node`, or without one for the op's own result. It has load(operands, row, column,
  // values), which reads the expression's operand_terms, and evaluate(values, results).
  Kernel& expression(std::string_view name, const Graph& graph, const Node& node,
                     const std::optional<Expression>& expression);

 private:
  std::string name_;
  std::string definitions_;
};

// An element-wise op, as code over the variables t0, t1 and so on.
std::string arithmetic_code(const Term& term);

// The terms that read an input or a vector. Throws if there are more than a kernel takes.
std::vector<Term> operand_terms(const std::optional<Expression>& expression);

}  // namespace ingot::cuda
