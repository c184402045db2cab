// From a checkpoint to a graph: finds the family's document, runs it, and audits what it bound.
#pragma once

#include <filesystem>
#include <limits>
#include <optional>
#include <string>

#include "graph/graph.h"
#include "model/purpose.h"
#include "model/sources.h"

namespace ingot {

struct Checkpoint;

// A model, ready to be put on a device.
struct Blueprint {
  std::string family;
  Graph graph;
  Purpose purpose;
  int vocabulary = 0;                                   // token ids are below it
  int max_context = 0;                                  // what it was trained for
  bool bidirectional = false;                           // every row sees the whole prompt, and nothing is generated
  int token_types = std::numeric_limits<int>::max();    // if so, a row's second position is its type, below this
  int stretch_after = std::numeric_limits<int>::max();  // all rows of a longer sequence are stretched: see Rotation
  int adapters = 0;                                     // see model/adapters.h
  Sources sources;
  bool exact_cache = false;  // its keys and values are f32, unless the user says otherwise
};

// A model that has a head for drafting hands that its hidden values, and each is a graph of its own.
enum class Role { kAlone, kWithHead, kHead };

// `architecture` is a document to use in place of the bundled ones.
Blueprint compile_blueprint(const Checkpoint& checkpoint, const std::optional<std::filesystem::path>& architecture = {},
                            Role role = Role::kAlone);

}  // namespace ingot
