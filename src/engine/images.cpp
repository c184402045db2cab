// How a job's images enter its rows, and the cache.
#include <algorithm>

#include "engine/engine.h"

namespace ingot {

// The cache compares tokens, so an image's become the words of its digest, over and over. They are negative, as no real
// token is.
void Engine::Job::place_images() {
  constexpr int kWordDigits = 8;
  image_rows.resize(request.images.size());
  for (const PromptImage& image : request.images) {
    for (int i = 0; i < image.count; ++i) {
      const uint32_t word =
          std::stoul(image.digest.substr(i * kWordDigits % image.digest.size(), kWordDigits), nullptr, 16);
      request.prompt[image.start + i] = static_cast<Token>(word | 1U << 31);
    }
    if (image.columns == 0) continue;
    while (request.positions.size() < image.start) request.positions.push_back(positions(request.positions.size()));
    const int32_t first = positions(image.start)[0];
    for (int i = 0; i < image.count; ++i) {
      request.positions.push_back({first, first + i / image.columns, first + i % image.columns, first});
    }
  }
}

// A run stops before a bidirectional image that it cannot finish, unless that would leave it no rows.
int Engine::Job::end_outside_images(int start, int end) const {
  for (const PromptImage& image : request.images) {
    if (image.bidirectional && image.start < end && end < image.end())
      return start < image.start ? image.start : image.end();
  }
  return end;
}

// Returns false, and keeps the error, if one of those in this range cannot be had.
bool Engine::Job::fetch_images(int start, int end) {
  try {
    for (size_t i = 0; i < image_rows.size(); ++i) {
      const PromptImage& image = request.images[i];
      if (!image_rows[i] && image.start < end && start < image.end()) image_rows[i] = image.rows(request.cache_scope);
    }
  } catch (...) {
    image_error = std::current_exception();
  }
  return !image_error;
}

// The step's last rows are those from `start` to `end`.
void Engine::Job::add_image_rows(int start, int end, Step& step) {
  const std::span<Row> rows = std::span(step.rows).last(end - start);
  for (size_t i = 0; i < image_rows.size(); ++i) {
    const PromptImage& image = request.images[i];
    for (int at = std::max(start, image.start); at < std::min(end, image.end()); ++at) {
      rows[at - start].token = Row::kEmbedded;
      if (image.bidirectional) rows[at - start].visible_end = image.end();
      const size_t width = image_rows[i]->size() / image.count;
      const auto embedding = image_rows[i]->begin() + (at - image.start) * width;
      step.embeddings.insert(step.embeddings.end(), embedding, embedding + width);
    }
    if (image.end() <= end) image_rows[i].reset();
  }
}

}  // namespace ingot
