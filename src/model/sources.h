// Where a graph's matrices came from, so that an adapter's updates can follow them there.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "checkpoint/tensor.h"

namespace ingot {

struct Sources {
  // A tensor of the checkpoint, as it was bound: in Hugging Face's layout.
  struct Bound {
    std::string name, gguf_name;
    Shape shape;
    std::vector<int64_t> gguf_rows;  // see GgufLayout
  };

  // A tensor that is some rows of another. Other views are not listed, and cannot be adapted.
  struct View {
    std::string parent;
    std::vector<int64_t> rows;  // empty for all
  };

  bool is_gguf = false;
  std::vector<std::string> gguf_architectures;               // of the family
  std::vector<std::pair<std::string, std::string>> renames;  // see Binding::rename
  std::map<std::string, Bound> bound;                        // these two are by the tensor's own name
  std::map<std::string, View> views;
};

// Replaces the first `part` that begins the name or follows a dot in it.
inline std::string renamed_part(std::string name, const std::string& part, const std::string& replacement) {
  if (const size_t at = ("." + name).find("." + part); at != std::string::npos)
    name.replace(at, part.size(), replacement);
  return name;
}

}  // namespace ingot
