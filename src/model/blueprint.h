// From a checkpoint to a graph: finds the family's document, runs it, and audits what it bound.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "graph/graph.h"

namespace ingot {

struct Checkpoint;

// A model, ready to be put on a device.
struct Blueprint {
  std::string family;
  Graph graph;
  int vocabulary = 0;   // token ids are below it
  int max_context = 0;  // what it was trained for
};

// `architecture` is a document to use in place of the bundled ones.
Blueprint compile_blueprint(const Checkpoint& checkpoint,
                            const std::optional<std::filesystem::path>& architecture = {});

}  // namespace ingot
