// A kernel, specialised: one of the files in shaders/, after the definitions that it needs, and what it is bound to.
// Layers that do the same work have the same text, and so share a pipeline. They differ in their arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "backend/webgpu/gpu.h"
#include "backend/webgpu/sizes.h"
#include "graph/graph.h"

namespace ingot::webgpu {

// Rows of f32 in one of the two arenas, each of which starts on a quad.
struct Place {
  int arena = 0;
  int64_t at = 0;  // in words
  int width = 0;

  int64_t stride() const { return padded(width, 4); }
};

// A buffer that only some kernels bind.
struct Resource {
  enum class Kind { kMatrix, kCache, kStates, kLastDrawn };

  Kind kind = Kind::kMatrix;
  int id = 0;  // of the weight, the slot or the state
  int part = 0;
  Access access = Access::kRead;
};

// A vector of the graph's, or a table of words. A kernel's lie one after another, each padded to kConstantWords.
using Constant = std::variant<WeightId, std::vector<uint32_t>>;
constexpr int kConstantWords = 32;

class Kernel {
 public:
  // `arena` is the one that it writes.
  Kernel(const Graph& graph, std::string name, int threads, int arena);

  // A constant of the shader, which directives can test too.
  Kernel& constant(std::string_view name, int64_t value);
  Kernel& flag(std::string_view name, bool value);
  Kernel& real(std::string_view name, float value);
  // Text for `$name`, and for directives.
  Kernel& set(std::string_view name, std::string_view text);
  Kernel& set(std::string_view name, int64_t value) { return set(name, std::to_string(value)); }
  Kernel& add(std::string_view code);
  // A field of `given`. Giving it again changes it.
  Kernel& argument(const std::string& name, int64_t value);

  // Defines name(row, column), or set_name(row, column, value).
  Kernel& reads(const std::string& name, const Place& place);
  Kernel& writes(const std::string& name, const Place& place);
  // Defines name(i), which repeats the vector, or is `absent`.
  Kernel& vector(std::string_view name, std::optional<WeightId> id, float absent = 0);
  // Returns where it starts among the constants, in words.
  int64_t hold(Constant constant);
  // Defines name(row, column, results), for a row of `width`. Without an expression it gives the first result.
  Kernel& expression(std::string_view name, const std::optional<Expression>& expression, std::span<const Place> inputs,
                     int width);

  const std::string& name() const { return name_; }
  // Before expansion.
  std::string text() const;

  int arena;
  std::vector<std::pair<std::string, uint32_t>> arguments;
  std::vector<Constant> constants;
  std::vector<Resource> resources;  // from binding 5 on

 private:
  const Graph* graph_;
  std::string name_, definitions_;
  int64_t constant_words_ = 0;
};

// An element-wise op, as code over the variables t0, t1 and so on.
std::string arithmetic_code(const Term& term);

}  // namespace ingot::webgpu
