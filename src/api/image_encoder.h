// Runs a vision tower: from an image file to a row of the text model's embeddings for each of its tokens.
#pragma once

#include <list>
#include <memory>

#include "engine/open_engine.h"
#include "model/tower.h"
#include "text/chat/chat.h"

namespace ingot {

constexpr int kMaxImageTokens = 16384;

class ImageEncoder {
 public:
  // An image that would have more than `most_tokens` is shrunk, if its tower takes any size.
  ImageEncoder(Tower tower, EngineOptions options, int most_tokens);

  // These four are safe on many threads. The size is what the tower sees, and the grid is that in tokens.
  const Tower& tower() const { return tower_; }
  ImageSize fitted_size(const ImageFile& file) const;
  ImageSize token_grid(ImageSize fitted) const;
  Image fitted(const ImageFile& file) const;

  // These two are for the engine's thread. The first call loads the tower's weights.
  std::vector<float> encode(const ImageFile& file);
  // The same, but the latest results are kept under their keys.
  PromptImage::Rows encode_once(const std::string& key, const ImageFile& file);

 private:
  Step patch_step(const Image& image) const;
  std::unique_ptr<Backend> open(const Graph& graph) const;

  Tower tower_;
  EngineOptions options_;
  std::unique_ptr<Backend> patches_, merger_;
  std::list<std::pair<std::string, PromptImage::Rows>> kept_;  // the latest first
};

}  // namespace ingot
