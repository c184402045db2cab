// From a checkpoint and a recipe to the keys and tensors of a GGUF.
#pragma once

#include "checkpoint/gguf.h"
#include "convert/gguf_writer.h"
#include "convert/recipe.h"
#include "engine/open_engine.h"
#include "model/gguf_plan.h"

namespace ingot {

class Conversion {
 public:
  // Throws if a GGUF could not say all that the source's config does. `extra_keys` go in a GGUF made from a folder.
  Conversion(const Checkpoint& source, std::optional<std::filesystem::path> architecture, const Json& extra_keys);

  // These two in this order.
  void merge(const std::filesystem::path& adapter, float scale);
  void quantize(const Recipe& recipe, const EngineOptions& options);

  WrittenGguf write(const ByteSink& sink, const EngineOptions& options) const;
  const std::vector<PlannedTensor>& tensors() const { return tensors_; }

 private:
  void take_gguf();
  void take_folder(const Json& extra_keys);
  Blueprint compile() const;

  const Checkpoint& source_;
  std::optional<std::filesystem::path> architecture_;
  Json keys_;  // those that documents read
  std::vector<GgufEntry> entries_;
  std::vector<PlannedTensor> tensors_;
};

}  // namespace ingot
