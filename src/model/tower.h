// A vision tower: how an image is cut into patches, the two graphs that turn those into embeddings for the text model,
// and how they stand in its prompt. docs/images.md describes its document.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/token.h"
#include "graph/graph.h"
#include "image/image.h"

namespace ingot {

class Binding;
struct Checkpoint;

struct Tower {
  // Each graph takes all of an image's rows in one step, and each row brings its own embedding.
  //
  // A row of `patches` is a patch: [3, patch, patch] samples, and two fractions. Its positions are its row, its column,
  // and its cell in a square grid that is stretched over the image; the fractions are how far it lies towards the next
  // cell down and across. Patches come block by block, and a row of `merger` is one block's outputs side by side.
  Graph patches, merger;
  int patch = 0;  // these three are the sides of squares: in pixels,
  int block = 0;  // in patches,
  int grid = 0;   // and in cells

  std::optional<int> side;  // of every image, once resized. Otherwise its shape is kept, within the next two
  int64_t least_pixels = 0, most_pixels = 0;
  ImageFilter filter = ImageFilter::kBicubic;
  std::array<float, 3> mean{}, deviation{};  // of samples from 0 to 1

  std::string marker;           // what a chat template writes for an image,
  std::string before, after;    // and the text that takes its place, around the image's rows
  Token placeholder = 0;        // which stands for each row, where a prompt is given as ids
  bool bidirectional = false;   // in the text model, an image's rows all see each other
  bool grid_positions = false;  // there, their positions are the image's start plus 0, their row and their column
};

// The file that holds a model's tower: its own, or for a GGUF the mmproj file beside it. Nothing for a text-only model.
std::optional<std::filesystem::path> find_tower(const Checkpoint& model);

// `tower` is what find_tower found, and `width` is that of the text model's embeddings.
Tower compile_tower(const Checkpoint& tower, const Checkpoint& model, int width);

namespace language {

class Interpreter;
using TowerHook = std::function<void(Interpreter& interpreter, Binding& binding)>;

// The same, for a caller that wants more of the document's run.
Tower run_tower_document(const Checkpoint& tower, const Checkpoint& model, const TowerHook& after);

}  // namespace language

}  // namespace ingot
