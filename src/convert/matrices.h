// The weights of a model that can be quantised, and the choice of a type for each.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "convert/encoding/encoder.h"
#include "convert/encoding/weighting.h"
#include "convert/recipe.h"
#include "engine/open_engine.h"

namespace ingot {

// One tensor of a checkpoint, which the graph may use in several parts.
struct Matrix {
  std::string stored_name;  // in the checkpoint
  std::string name;         // in a GGUF
  std::string role;         // the same without its layer: "ffn_down.weight"
  int layer = -1;
  std::vector<WeightId> parts;
  int64_t rows = 0, columns = 0;
  bool is_head = false;
  std::optional<ValueId> input;

  const StorageType* type = nullptr;  // as chosen
  std::shared_ptr<encoding::Weighting> weighting;

  bool is_calibrated() const { return weighting && weighting->is_measured(); }
  int64_t bytes(const StorageType& in) const { return rows * in.bytes(columns); }
  Tensor encoded(const Tensor& tensor) const { return encoding::encoded(tensor, *type, weighting); }
};

// Throws, naming the cause, for a recipe that no model could follow.
void validate(const Recipe& recipe);

// GGUF's general.file_type, for a mix that has one.
std::optional<uint32_t> gguf_file_type(const Recipe& recipe);

// May run the model, on the CPU, to calibrate. Of `options` it reads the threads and on_progress.
std::vector<Matrix> choose_types(const Blueprint& blueprint, const Checkpoint& checkpoint, const Recipe& recipe,
                                 const EngineOptions& options);

// Replaces the blueprint's weights as the recipe says.
void quantize(Blueprint& blueprint, const Checkpoint& checkpoint, const Recipe& recipe, const EngineOptions& options);

// Reads whole rows, on all threads.
void read_in_parallel(const Tensor& tensor, int64_t first_row, std::span<std::byte> out, ThreadPool& pool);

// The same tensor, read once and held in memory.
Tensor held(const Tensor& tensor, ThreadPool& pool);

}  // namespace ingot
